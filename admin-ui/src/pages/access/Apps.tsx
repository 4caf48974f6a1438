import type { Schemas } from '@/api/client';
import type { Field } from '@/form/field';
import { ChoiceField, SwitchField } from '@/form/inputs';
import { NameField, type NameSource, NamesField } from '@/form/names';
import { describeLimits, RateLimitsField } from '@/form/policies';
import { common, priorities } from '@/i18n/common';
import { NEW } from '@/resource/kinds';
import { ResourceEditor } from '@/resource/ResourceEditor';
import { ResourceList } from '@/resource/ResourceList';
import { resourcePage } from '@/resource/resourcePage';
import { useAbilities } from '@/session/session';
import { Section } from '@/ui/Page';
import { Keys } from './Keys';
import { appWords as t } from './words';

const GRANTS: NameSource[] = [
  { prefix: 'channel:', kind: 'channels' },
  { prefix: 'route:', kind: 'routes' },
  { prefix: 'topic:', kind: 'topics' },
  { prefix: 'receive:', kind: 'channels', fits: (found) => 'provider' in found && found.provider.type === 'pull' },
];
const WILDCARDS = GRANTS.map(({ prefix }) => `${prefix}*`);

export const Apps = resourcePage(AppList, AppEditor);

function AppList() {
  return (
    <ResourceList
      kind="apps"
      words={t}
      columns={[
        { title: t.targets, cell: ({ targets }) => targets?.join(', ') || common.none, fills: true },
        { title: t.maxPriority, cell: (app) => priorities[app.max_priority ?? 'high'], from: 'md' },
        { title: t.limits, cell: ({ rate_limits }) => describeLimits(rate_limits), from: 'md' },
      ]}
    />
  );
}

function AppEditor({ name }: { name: string }) {
  const hasKeys = useAbilities().configure && name !== NEW;
  return (
    <ResourceEditor
      kind="apps"
      name={name}
      words={t}
      blank={{ max_priority: 'high' }}
      aside={hasKeys ? () => <Keys app={name} /> : undefined}
    >
      {(root) => <AppFields root={root} />}
    </ResourceEditor>
  );
}

function AppFields({ root }: { root: Field<Schemas['NamedApp']> }) {
  return (
    <>
      <Section title={t.permissions}>
        <NamesField
          field={root.at('targets')}
          from={GRANTS}
          fixed={WILDCARDS}
          label={t.targets}
          description={t.targetsHelp}
        />
        <ChoiceField field={root.at('max_priority')} label={t.maxPriority} choices={priorities} />
        <SwitchField field={root.at('contacts')} label={t.contacts} />
        <SwitchField field={root.at('metrics')} label={t.metrics} />
      </Section>
      <Section title={t.intake}>
        <RateLimitsField field={root.at('rate_limits')} label={t.limits} description={t.limitsHelp} />
        <NameField
          field={root.at('status_channel')}
          kind="channels"
          label={t.statusChannel}
          description={t.statusChannelHelp}
          placeholder={common.none}
        />
      </Section>
    </>
  );
}
