import { Group, Progress, Title } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { LIVE, useGet } from '@/api/queries';
import { common } from '@/i18n/common';
import { formatMillis, formatNumber } from '@/i18n/format';
import { type Column, DataTable } from '@/ui/DataTable';
import { Dim, State, When } from '@/ui/values';
import { dependencies, t } from './words';

type Node = Schemas['NodeStatus'];

function NodeState({ node }: { node: Node }) {
  if (!node.live) return <State tone="bad">{t.lapsed}</State>;
  if (node.draining) return <State tone="wary">{t.draining}</State>;
  return <State tone="good">{node.leader ? t.leader : t.live}</State>;
}

function poolColumn(title: string, pool: 'normal_pool' | 'quarantine_pool'): Column<Node> {
  const cell = ({ [pool]: { calls, size } }: Node) => (
    <Group gap="xs" wrap="nowrap">
      <Progress value={Math.min(100, (100 * calls) / Math.max(size, 1))} w={64} size="sm" aria-label={title} />
      <Dim>{`${formatNumber(calls)} / ${formatNumber(size)}`}</Dim>
    </Group>
  );
  return { title, cell };
}

function Dependency({ name, up, error, lag_seconds: lag }: Schemas['DependencyStatus']) {
  const note = up ? lag != null && lag >= 5 && t.behind({ lag: formatMillis(lag * 1000) }) : t.down;
  return (
    <span title={error ?? undefined}>
      <State tone={up ? (note ? 'wary' : 'good') : 'bad'}>
        {dependencies[name]} <Dim>{note}</Dim>
      </State>
    </span>
  );
}

const columns: Column<Node>[] = [
  { title: t.node, cell: ({ name }) => name },
  { title: common.status, cell: (node) => <NodeState node={node} /> },
  poolColumn(common.normalPool, 'normal_pool'),
  poolColumn(common.quarantinePool, 'quarantine_pool'),
  {
    title: t.dependencies,
    cell: (node) => (
      <Group gap="sm">
        {node.dependencies.map((dependency) => (
          <Dependency key={dependency.name} {...dependency} />
        ))}
      </Group>
    ),
  },
  { title: t.version, cell: ({ version }) => version, from: 'lg' },
  { title: t.started, cell: (node) => <When time={node.started_at} />, from: 'lg' },
];

export function Nodes() {
  const { data, error, refetch } = useGet('/v1/nodes', undefined, LIVE);
  return (
    <>
      <Title order={2}>{t.nodes}</Title>
      <DataTable
        list={{ data: data?.items, error, refetch }}
        columns={columns}
        rowKey={(_, index) => index}
        empty={t.noNodes}
      />
    </>
  );
}
