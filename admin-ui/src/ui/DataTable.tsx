import { Anchor, Button, EmptyState, type MantineBreakpoint, Paper, Table } from '@mantine/core';
import { Inbox, SearchX } from 'lucide-react';
import type { MouseEvent, ReactNode } from 'react';
import { Link, useLocation } from 'wouter';
import type { Listing } from '@/api/queries';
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

const CUT = { maxWidth: 0, minWidth: '7rem', width: '100%', overflow: 'hidden', textOverflow: 'ellipsis' };

export function Rows<Row>({ rows, columns, rowKey, href }: RowsProps<Row> & { rows: Row[] }) {
  const [, navigate] = useLocation();
  const place = ({ from, alignEnd }: Column<Row>) => ({
    visibleFrom: from,
    ta: alignEnd ? ('end' as const) : undefined,
  });
  const follow = (to: string) => (event: MouseEvent) => {
    if (!(event.target as Element).closest('a, button') && !getSelection()?.toString()) navigate(to);
  };
  return (
    <Paper withBorder style={{ overflowX: 'auto' }} tabIndex={href ? undefined : 0}>
      <Table highlightOnHover={Boolean(href)} horizontalSpacing="sm" verticalSpacing={8}>
        <Table.Thead>
          <Table.Tr>
            {columns.map((column) => (
              <Table.Th key={column.title} {...place(column)}>
                {column.title}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody style={{ whiteSpace: 'nowrap', cursor: href && 'pointer' }}>
          {rows.map((row, index) => (
            <Table.Tr key={rowKey(row, index)} onClick={href && follow(href(row))}>
              {columns.map((column, position) => (
                <Table.Td key={column.title} {...place(column)} style={column.fills ? CUT : undefined}>
                  {href && position === 0 ? (
                    <Anchor component={Link} href={href(row)} c="inherit" fz="inherit" fw={500}>
                      {column.cell(row)}
                    </Anchor>
                  ) : (
                    column.cell(row)
                  )}
                </Table.Td>
              ))}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
    </Paper>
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
            <Rows rows={rows} {...table} />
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
      {list.hasNextPage && (
        <Button variant="default" mx="auto" loading={list.isFetchingNextPage} onClick={() => list.fetchNextPage?.()}>
          {t.loadMore}
        </Button>
      )}
    </>
  );
}
