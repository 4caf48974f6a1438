import { Text } from '@mantine/core';
import { useState } from 'react';
import type { Schemas } from '@/api/client';
import { useTrial } from '@/api/useTrial';
import { Field } from '@/form/field';
import { JsonField, TextField } from '@/form/inputs';
import { PairsField } from '@/form/lists';
import { common } from '@/i18n/common';
import { Section } from '@/ui/Page';
import { Problem } from '@/ui/Problem';
import { Labels } from '@/ui/values';
import { t } from './words';

export function Trial({ topic }: { topic: Schemas['NamedTopic'] }) {
  const [event, setEvent] = useState<Schemas['SampleEvent']>({});
  const subscriptions = topic.subscriptions?.filter(({ name }) => name) ?? [];
  // With subscriptions of its own, a trial reads nothing of the topic in its path.
  const { data, error } = useTrial('/v1/topics/{name}/match', {
    path: { name: 'draft' },
    body: { event, subscriptions },
  });
  const root = Field.root(event, setEvent);
  return (
    <Section title={t.trial} help={t.trialHelp}>
      <TextField field={root.at('type')} label={common.type} placeholder="order.paid" />
      <JsonField field={root.at('data')} label={common.data} placeholder='{"total": 250}' />
      <PairsField field={root.at('tags')} label={common.tags} />
      <Problem error={error} />
      {data && (
        <div role="status">
          <Text fw={600} mb={6}>
            {t.matches({ count: data.subscriptions.length, total: subscriptions.length })}
          </Text>
          <Labels items={data.subscriptions} />
        </div>
      )}
    </Section>
  );
}
