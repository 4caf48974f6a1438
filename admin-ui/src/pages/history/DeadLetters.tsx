import { Button, Group, Text } from '@mantine/core';
import { type Schemas, withQuery } from '@/api/client';
import { useGet } from '@/api/queries';
import { common, titles } from '@/i18n/common';
import { formatNumber } from '@/i18n/format';
import { openFilterJob } from '@/pages/jobs/dialogs';
import { jobKinds } from '@/pages/jobs/words';
import { useAbilities } from '@/session/session';
import { type Column, DataTable } from '@/ui/DataTable';
import { Page } from '@/ui/Page';
import { When } from '@/ui/values';
import { SourceFilters, useFilter } from './Filters';
import { t } from './words';

type DeadGroup = Schemas['DeadLetterGroup'];

const columns: Column<DeadGroup>[] = [
  { title: common.channel, cell: ({ channel, route }) => channel ?? route },
  { title: common.reason, cell: ({ reason }) => <span title={reason ?? undefined}>{reason}</span>, fills: true },
  { title: t.count, cell: ({ count }) => formatNumber(count), alignEnd: true },
  { title: t.latest, cell: ({ last_at }) => <When time={last_at} />, from: 'md' },
];

const redriveColumn: Column<DeadGroup> = {
  title: common.actions,
  cell: ({ filter }) => (
    <Button variant="default" size="compact-sm" onClick={() => openFilterJob('redrive', filter)}>
      {jobKinds.redrive}
    </Button>
  ),
};

export function DeadLetters() {
  const can = useAbilities();
  const { filter, isFiltered } = useFilter();
  const query = { channel: filter.channel, app: filter.app };
  const { data, error, refetch } = useGet('/v1/dead-letters', { query }, { refetchInterval: 10_000 });
  const redriveAll = can.operate && Boolean(data?.items.length) && (
    <Button onClick={() => openFilterJob('redrive', query)}>{t.redriveAll}</Button>
  );
  return (
    <Page title={titles['dead-letters']} help={t.deadHelp} actions={redriveAll}>
      <Group gap="xs">
        <SourceFilters />
      </Group>
      <DataTable
        list={{ data: data?.items, error, refetch }}
        columns={can.operate ? [...columns, redriveColumn] : columns}
        rowKey={({ example }) => example}
        href={(group) => withQuery('/history', group.filter)}
        empty={t.deadEmpty}
        isFiltered={isFiltered}
      />
      {data?.complete === false && <Text c="dimmed">{t.deadPartial}</Text>}
    </Page>
  );
}
