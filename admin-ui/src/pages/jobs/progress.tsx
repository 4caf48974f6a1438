import { Group, Progress, SimpleGrid } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { useGet } from '@/api/queries';
import { common } from '@/i18n/common';
import { formatNumber } from '@/i18n/format';
import type { Column } from '@/ui/DataTable';
import { Problem } from '@/ui/Problem';
import { Dim, Figure, State, tones } from '@/ui/values';
import { jobStatuses, t } from './words';

type Job = Schemas['Job'];

const TONES = {
  scheduled: 'quiet',
  running: 'busy',
  paused: 'wary',
  failed: 'bad',
  done: 'good',
  cancelled: 'quiet',
} as const;

export const hasEnded = ({ status }: Job) => status === 'done' || status === 'cancelled';

export const useJob = (id: string) =>
  useGet(
    '/v1/jobs/{id}',
    { path: { id } },
    { refetchInterval: ({ state }) => !(state.data && hasEnded(state.data)) && 1000 },
  );

export const problemColumns: Column<Schemas['JobProblem']>[] = [
  { title: t.item, cell: ({ item }) => item },
  { title: common.reason, cell: ({ cause }) => <span className="prose">{cause}</span>, fills: true },
];

export function JobStatus({ job }: { job: Job }) {
  return <State tone={TONES[job.status]}>{jobStatuses[job.status]}</State>;
}

export function JobProgress({ job: { status, processed, total } }: { job: Job }) {
  const percent = status === 'done' ? 100 : total ? (100 * processed) / total : 0;
  return (
    <Group gap="sm" wrap="nowrap">
      <Progress value={percent} color={tones[TONES[status]]} flex={1} miw={30} size="sm" aria-label={t.progress} />
      <Dim>
        {total === null ? status === 'running' && t.counting : `${formatNumber(processed)} / ${formatNumber(total)}`}
      </Dim>
    </Group>
  );
}

export function JobCounts({ job }: { job: Job }) {
  return (
    <>
      <SimpleGrid cols={3}>
        <Figure label={job.dry_run ? t.toDo : t.done}>{formatNumber(job.done)}</Figure>
        <Figure label={t.skipped}>{formatNumber(job.skipped)}</Figure>
        {job.repeated > 0 && <Figure label={t.repeated}>{formatNumber(job.repeated)}</Figure>}
      </SimpleGrid>
      <Problem error={job.error ? { message: job.error } : null} />
    </>
  );
}
