import { Button } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { FoldedList } from '@/form/FoldedList';
import type { Field } from '@/form/field';
import { JsonField, NewNameField } from '@/form/inputs';
import { NameField, TargetField } from '@/form/names';
import { DigestFields, UrgencyFields } from '@/form/policies';
import { RecipientsField } from '@/form/RecipientsField';
import { common } from '@/i18n/common';
import { openReplay } from '@/pages/jobs/dialogs';
import { jobActions } from '@/pages/jobs/words';
import { ResourceEditor } from '@/resource/ResourceEditor';
import { ResourceList } from '@/resource/ResourceList';
import { resourcePage } from '@/resource/resourcePage';
import { useAbilities } from '@/session/session';
import { Columns, Section } from '@/ui/Page';
import { Trial } from './Trial';
import { t } from './words';

type Subscription = Schemas['Subscription'];

const FILTER_EXAMPLE = '{"type": ["order.paid"], "data": {"total": [{"numeric": [">", 100]}]}}';

const namesOf = (subscriptions: Subscription[] = []) => subscriptions.map(({ name }) => name);

function headingOf({ name, channel, route }: Subscription) {
  const target = channel ?? route;
  return { title: name, note: target ? `→ ${target}` : undefined };
}

export const Topics = resourcePage(TopicList, TopicEditor);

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
        can.operate &&
        Boolean(subscriptions?.length) && (
          <Button variant="default" onClick={() => openReplay(name, namesOf(subscriptions))}>
            {jobActions.replay}
          </Button>
        )
      }
    >
      {(root) => (
        <Section title={t.subscriptions} help={t.subscriptionsHelp}>
          <FoldedList
            field={root.at('subscriptions')}
            blank={{ name: '' }}
            addLabel={t.addSubscription}
            untitled={t.newSubscription}
            heading={headingOf}
          >
            {(subscription) => <SubscriptionFields field={subscription} />}
          </FoldedList>
        </Section>
      )}
    </ResourceEditor>
  );
}

function SubscriptionFields({ field }: { field: Field<Subscription> }) {
  return (
    <>
      <Columns>
        <NewNameField field={field.at('name')} />
        <TargetField field={field} />
        <RecipientsField field={field.at('to')} description={t.toHelp} />
        <NameField field={field.at('template')} kind="templates" label={common.template} description={t.templateHelp} />
      </Columns>
      <JsonField field={field.at('filter')} label={t.filter} description={t.filterHelp} placeholder={FILTER_EXAMPLE} />
      <UrgencyFields field={field} />
      <DigestFields field={field.at('digest')} />
    </>
  );
}
