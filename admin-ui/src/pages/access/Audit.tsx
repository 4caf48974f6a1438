import { useSearchParams } from 'wouter';
import type { Schemas } from '@/api/client';
import { usePages } from '@/api/queries';
import { common, titles } from '@/i18n/common';
import { type Column, DataTable } from '@/ui/DataTable';
import { Columns, Page } from '@/ui/Page';
import { SearchBox } from '@/ui/SearchBox';
import { When } from '@/ui/values';
import { auditWords as t } from './words';

const FILTERS = [
  ['actor', 'user:ada'],
  ['action', 'update'],
  ['subject', 'channel:ops-mail'],
] as const;

const columns: Column<Schemas['AuditEntry']>[] = [
  { title: common.time, cell: ({ at }) => <When time={at} /> },
  ...FILTERS.map(([key]) => ({ title: t[key], cell: (entry: Schemas['AuditEntry']) => entry[key] })),
  { title: t.detail, cell: ({ detail }) => <span className="prose dim">{detail}</span>, fills: true },
];

export function Audit() {
  const [params] = useSearchParams();
  const query = Object.fromEntries(FILTERS.map(([key]) => [key, params.get(key)?.trim()]));
  return (
    <Page title={titles.audit} help={t.help}>
      <Columns count={3}>
        {FILTERS.map(([key, example]) => (
          <SearchBox key={key} param={key} label={t[key]} placeholder={example} />
        ))}
      </Columns>
      <DataTable
        list={usePages('/v1/audit', { query })}
        columns={columns}
        rowKey={(_, index) => index}
        empty={t.empty}
        isFiltered={params.size > 0}
      />
    </Page>
  );
}
