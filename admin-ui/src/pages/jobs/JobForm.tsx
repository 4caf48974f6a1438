import { Alert, Button, Text } from '@mantine/core';
import { modals } from '@mantine/modals';
import { useMutation } from '@tanstack/react-query';
import { type ReactNode, useEffect, useState } from 'react';
import { useLocation } from 'wouter';
import { api, type Schemas } from '@/api/client';
import { BareForm } from '@/form/Form';
import { Field } from '@/form/field';
import { TimeField } from '@/form/inputs';
import { OptionalFields } from '@/form/lists';
import { RateFields } from '@/form/policies';
import { common } from '@/i18n/common';
import { Rendered } from '@/pages/templates/Rendered';
import { Rows } from '@/ui/DataTable';
import { Disclosure, Section } from '@/ui/Page';
import { Problem } from '@/ui/Problem';
import { JobCounts, JobProgress, problemColumns, useJob } from './progress';
import { jobActions, t } from './words';

export type JobRequest = Schemas['JobRequest'];

export const USUAL_PACE = { count: 100, per: '1s' };

/** What decides which items a job takes. */
const scopeOf = (request?: JobRequest) => JSON.stringify({ ...request, rate_limit: null, start_at: null });

interface Props {
  initial: JobRequest;
  /** For a request that is complete as it is. */
  previewsAtOnce?: boolean;
  children(root: Field<JobRequest>): ReactNode;
}

/** A job can be started only once a dry run of that same request has been shown. */
export function JobForm({ initial, previewsAtOnce, children }: Props) {
  const [request, setRequest] = useState(initial);
  const [, navigate] = useLocation();
  const dryRun = useMutation({
    mutationFn: (body: JobRequest) => api.post('/v1/jobs', { body: { ...body, dry_run: true, start_at: undefined } }),
  });
  const start = useMutation({
    mutationFn: (body: JobRequest) => api.post('/v1/jobs', { body }),
    onSuccess: ({ id }) => {
      modals.closeAll();
      navigate(`/jobs/${id}`);
    },
  });
  const { mutate: preview } = dryRun;
  useEffect(() => {
    if (previewsAtOnce) preview(initial);
  }, [previewsAtOnce, preview, initial]);

  const previewed = scopeOf(dryRun.variables) === scopeOf(request) ? dryRun.data : undefined;
  const error = previewed ? start.error : dryRun.error;
  const destroys = request.kind === 'cancel' || request.kind === 'erase';
  return (
    <BareForm onSubmit={() => (previewed ? start : dryRun).mutate(request)}>
      {children(Field.root(request, setRequest, error))}
      {previewed && <DryRun started={previewed} />}
      <Problem error={error} />
      {/* A new button, so that a second press of the first cannot start the job. */}
      <Button
        key={previewed?.id}
        type="submit"
        ml="auto"
        color={previewed && destroys ? 'red.9' : undefined}
        loading={dryRun.isPending || start.isPending}
      >
        {previewed ? jobActions[request.kind] : common.preview}
      </Button>
    </BareForm>
  );
}

function DryRun({ started }: { started: Schemas['NewJob'] }) {
  const job = useJob(started.id).data ?? started;
  return (
    <Section title={common.preview}>
      {job.status === 'running' && <JobProgress job={job} />}
      <JobCounts job={job} />
      {started.ignored_columns.length > 0 && (
        <Alert color="yellow" p="sm" role="status">
          {t.ignoredColumns({ names: started.ignored_columns.join(', ') })}
        </Alert>
      )}
      {started.problems.length > 0 && (
        <Rows rows={started.problems} columns={problemColumns} rowKey={(_, index) => index} />
      )}
      {started.samples.map((sample, index) => (
        <Disclosure
          key={sample.row}
          open={index === 0}
          label={
            <Text span>{[t.row({ row: sample.row }), sample.to, sample.channel].filter(Boolean).join(' · ')}</Text>
          }
        >
          <Rendered preview={sample} />
        </Disclosure>
      ))}
    </Section>
  );
}

export function ScheduleFields({ root }: { root: Field<JobRequest> }) {
  return (
    <>
      <OptionalFields field={root.at('rate_limit')} blank={USUAL_PACE} label={t.paced}>
        <RateFields field={root.at('rate_limit')} />
      </OptionalFields>
      <TimeField field={root.at('start_at')} label={t.startAt} description={t.startAtHelp} />
    </>
  );
}
