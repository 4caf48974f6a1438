import { Button, Text } from '@mantine/core';
import { useState } from 'react';
import type { Schemas } from '@/api/client';
import { useTrial } from '@/api/useTrial';
import { Field } from '@/form/field';
import { JsonField, NewNameField, TextField } from '@/form/inputs';
import { FoldedItem, ListField, PairsField } from '@/form/lists';
import { NameField, RecipientsField, TargetField } from '@/form/names';
import { DigestFields, UrgencyFields } from '@/form/policies';
import { common } from '@/i18n/common';
import { openReplay } from '@/pages/jobs/dialogs';
import { jobActions } from '@/pages/jobs/words';
import { ResourceEditor } from '@/resource/ResourceEditor';
import { ResourceList } from '@/resource/ResourceList';
import { resourcePage } from '@/resource/resourcePage';
import { useAbilities } from '@/session/session';
import { Columns, Section } from '@/ui/Page';
import { Problem } from '@/ui/Problem';
import { Labels } from '@/ui/values';
import { t } from './words';

type Subscription = Schemas['Subscription'];

const FILTER_EXAMPLE = '{"type": ["order.paid"], "data": {"total": [{"numeric": [">", 100]}]}}';

const namesOf = (subscriptions: Subscription[] = []) => subscriptions.map(({ name }) => name);

export default resourcePage(TopicList, TopicEditor);

function TopicList() {
  return (
    <ResourceList
      kind="topics"
      words={t}
      columns={[{ title: t.subscriptions, cell: (topic) => namesOf(topic.subscriptions).join(', '), fills: true }]}
    />
  );
}

function TopicEditor({ name }: { name: string }) {
  const can = useAbilities();
  return (
    <ResourceEditor
      kind="topics"
      name={name}
      words={t}
      blank={{}}
      aside={(root) => <Trial topic={root.value} />}
      actions={({ subscriptions }) =>
        can.operate && (
          <Button variant="default" onClick={() => openReplay(name, namesOf(subscriptions))}>
            {jobActions.replay}
          </Button>
        )
      }
    >
      {(root) => (
        <Section title={t.subscriptions} help={t.subscriptionsHelp}>
          <ListField field={root.at('subscriptions')} blank={{ name: '' }} addLabel={t.addSubscription}>
            {(subscription) => <SubscriptionFields field={subscription} />}
          </ListField>
        </Section>
      )}
    </ResourceEditor>
  );
}

function SubscriptionFields({ field }: { field: Field<Subscription> }) {
  const { name, channel, route } = field.value;
  const target = channel ?? route;
  return (
    <FoldedItem title={name} untitled={t.newSubscription} note={target ? `→ ${target}` : undefined} field={field}>
      <Columns>
        <NewNameField field={field.at('name')} />
        <TargetField field={field} />
        <RecipientsField field={field.at('to')} description={t.toHelp} />
        <NameField field={field.at('template')} kind="templates" label={common.template} description={t.templateHelp} />
      </Columns>
      <JsonField field={field.at('filter')} label={t.filter} description={t.filterHelp} placeholder={FILTER_EXAMPLE} />
      <UrgencyFields field={field} />
      <DigestFields field={field.at('digest')} />
    </FoldedItem>
  );
}

function Trial({ topic }: { topic: Schemas['NamedTopic'] }) {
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
