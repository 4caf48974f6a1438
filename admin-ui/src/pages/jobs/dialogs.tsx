import { Text } from '@mantine/core';
import { modals } from '@mantine/modals';
import type { ComponentProps } from 'react';
import type { Schemas } from '@/api/client';
import { ChoiceField, TextField, TimeField } from '@/form/inputs';
import { RateFields } from '@/form/policies';
import { common } from '@/i18n/common';
import { Columns } from '@/ui/Page';
import { Labels } from '@/ui/values';
import { JobForm, USUAL_PACE } from './JobForm';
import { jobActions, t } from './words';

function openJob(help: string, { children, ...form }: ComponentProps<typeof JobForm>) {
  modals.open({
    title: jobActions[form.initial.kind],
    size: 'lg',
    children: (
      <JobForm {...form}>
        {(root) => (
          <>
            <Text c="dimmed">{help}</Text>
            {children(root)}
            {form.initial.rate_limit && <RateFields field={root.at('rate_limit')} />}
          </>
        )}
      </JobForm>
    ),
  });
}

export function openFilterJob(kind: 'redrive' | 'cancel', given: Schemas['HistoryFilter']) {
  const isRedrive = kind === 'redrive';
  const filter = { ...given, status: given.status ?? (isRedrive ? 'dead' : 'pending') };
  const terms = Object.entries(filter).flatMap(([key, value]) => (value ? `${key}: ${value}` : []));
  openJob(isRedrive ? t.redriveHelp : t.cancelMatchingHelp, {
    initial: { kind, filter, rate_limit: isRedrive ? USUAL_PACE : undefined },
    previewsAtOnce: true,
    children: () => <Labels items={terms} />,
  });
}

export function openReplay(topic: string, subscriptions: string[]) {
  const since = new Date(Date.now() - 24 * 3600_000).toJSON().replace(/\.\d+/, '');
  openJob(t.replayHelp, {
    initial: { kind: 'replay', topic, subscription: subscriptions[0], since, rate_limit: USUAL_PACE },
    children: (root) => (
      <>
        <ChoiceField field={root.at('subscription')} label={common.subscription} choices={subscriptions} required />
        <Columns>
          <TimeField field={root.at('since')} label={common.since} required />
          <TimeField field={root.at('until')} label={common.until} />
        </Columns>
      </>
    ),
  });
}

export function openErase(contact?: string) {
  openJob(t.eraseHelp, {
    initial: { kind: 'erase', contact },
    previewsAtOnce: contact !== undefined,
    children: (root) => (
      <Columns>
        <TextField field={root.at('contact')} label={common.contact} />
        <TextField field={root.at('to')} label={t.orAddress} />
      </Columns>
    ),
  });
}
