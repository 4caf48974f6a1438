import './DataTable.css';
import { Button, EmptyState, type MantineBreakpoint, Paper } from '@mantine/core';
import { Inbox, SearchX } from 'lucide-react';
import { type MouseEvent, type ReactNode, useState } from 'react';
import { Link, useLocation } from 'wouter';
import { type Listing, PAGE_SIZE } from '@/api/queries';
import { Loaded } from './Loaded';
import { t } from './words';

export interface Column<Row> {
  title: string;
  cell(row: Row): ReactNode;
  /** Left out on screens narrower than this. */
  from?: MantineBreakpoint;
  /** Takes the room that the others leave, and is cut to it. */
  fills?: boolean;
  alignEnd?: boolean;
}

interface RowsProps<Row> {
  columns: Column<Row>[];
  rowKey(row: Row, index: number): string | number;
  /** Where a row leads. Its first cell is the link. */
  href?(row: Row): string;
}

const classOf = <Row,>({ from, fills, alignEnd }: Column<Row>) =>
  [from && `mantine-visible-from-${from}`, fills && 'fills', alignEnd && 'align-end'].filter(Boolean).join(' ');

/** Cells are plain elements: as components of the library, they took most of the time of a page. */
function Table<Row>({ rows, columns, rowKey, href }: RowsProps<Row> & { rows: Row[] }) {
  const [, navigate] = useLocation();
  const follow = (to: string) => (event: MouseEvent) => {
    if (!(event.target as Element).closest('a, button') && !getSelection()?.toString()) navigate(to);
  };
  return (
    <Paper withBorder style={{ overflowX: 'auto' }} tabIndex={href ? undefined : 0}>
      <table className={href ? 'rows linked' : 'rows'}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.title} className={classOf(column)}>
                {column.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={rowKey(row, index)} onClick={href && follow(href(row))}>
              {columns.map((column, position) => (
                <td key={column.title} className={classOf(column)}>
                  {href && position === 0 ? <Link href={href(row)}>{column.cell(row)}</Link> : column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </Paper>
  );
}

function MoreButton(props: { loading?: boolean; onClick(): void }) {
  return (
    <Button variant="default" mx="auto" {...props}>
      {t.more}
    </Button>
  );
}

/** Rows that are all at hand. Past the `first`, they are shown a page at a time. */
export function Rows<Row>({ rows, first = PAGE_SIZE, ...table }: RowsProps<Row> & { rows: Row[]; first?: number }) {
  const [further, setFurther] = useState(0);
  return (
    <>
      <Table rows={rows.slice(0, first + further)} {...table} />
      {rows.length > first + further && <MoreButton onClick={() => setFurther(further + PAGE_SIZE)} />}
    </>
  );
}

interface Props<Row> extends RowsProps<Row> {
  list: Listing<Row>;
  /** What to say when there are no rows, unless a filter is the cause. */
  empty: string;
  isFiltered?: boolean;
}

/** A list in each of its states: loading, failed, empty, and with more to come. */
export function DataTable<Row>({ list, empty, isFiltered, ...table }: Props<Row>) {
  return (
    <>
      <Loaded query={list}>
        {(rows) =>
          rows.length > 0 ? (
            <Rows rows={rows} first={list.fetchNextPage ? rows.length : undefined} {...table} />
          ) : (
            <Paper withBorder p="xl">
              <EmptyState
                size="sm"
                icon={isFiltered ? <SearchX /> : <Inbox />}
                description={isFiltered ? t.noMatch : empty}
              />
            </Paper>
          )
        }
      </Loaded>
      {list.hasNextPage && <MoreButton loading={list.isFetchingNextPage} onClick={() => list.fetchNextPage?.()} />}
    </>
  );
}
