import { Button } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { usePages } from '@/api/queries';
import { common } from '@/i18n/common';
import { DataTable } from '@/ui/DataTable';
import { Section } from '@/ui/Page';
import { When } from '@/ui/values';
import { t } from './words';

export function RevisionsPanel({ name, onOpen }: { name: string; onOpen(template: Schemas['Template']): void }) {
  return (
    <Section title={t.revisions} help={t.revisionsHelp}>
      <DataTable
        list={usePages('/v1/templates/{name}/revisions', { path: { name } })}
        rowKey={({ revision }) => revision}
        empty={t.noRevisions}
        columns={[
          { title: common.time, cell: ({ created_at }) => <When time={created_at} /> },
          { title: t.author, cell: ({ author }) => author, fills: true },
          {
            title: common.actions,
            cell: ({ template }) => (
              <Button variant="default" size="compact-sm" onClick={() => onOpen(template)}>
                {t.open}
              </Button>
            ),
          },
        ]}
      />
    </Section>
  );
}
