import { Box, Group, Text } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { common, priorities } from '@/i18n/common';
import { Columns } from '@/ui/Page';
import type { Bound, Field } from './field';
import { ChoiceField, CommaListField, NumberField, SwitchField, TextField } from './inputs';
import { ListField, OptionalFields } from './lists';
import { NameField } from './names';
import { t } from './words';

type Maybe<Name extends keyof Schemas> = Field<Schemas[Name] | null | undefined>;

export const describeLimits = (limits: Schemas['RateLimit'][] = []) =>
  limits.map(({ count, per }) => `${count} / ${per}`).join(', ');

export function RateFields({ field }: { field: Maybe<'RateLimit'> }) {
  return (
    <Group gap="xs" align="baseline" wrap="nowrap" maw={380}>
      <Text flex="none">{t.count}</Text>
      <NumberField field={field.at('count')} aria-label={t.count} required />
      <Text flex="none">{t.per}</Text>
      <TextField field={field.at('per')} aria-label={t.per} placeholder="1m" required />
    </Group>
  );
}

export function RateLimitsField(props: {
  field: Field<Schemas['RateLimit'][] | null | undefined>;
  label?: string;
  description?: string;
}) {
  return (
    <ListField<Schemas['RateLimit']> blank={{ count: 60, per: '1m' }} addLabel={t.addLimit} {...props}>
      {(limit) => <RateFields field={limit} />}
    </ListField>
  );
}

export function RetryFields({ field }: { field: Maybe<'RetryPolicy'> }) {
  return (
    <Group align="flex-start" gap="sm">
      <Box flex="3 1 19rem">
        {' '}
        <CommaListField
          field={field.at('delays')}
          read={String}
          placeholder={field.value?.delays ? t.noRetries : common.default}
          label={t.delays}
          description={t.delaysHelp}
        />
      </Box>
      <Box flex="1 1 7rem">
        <TextField field={field.at('max_age')} label={t.maxAge} placeholder="3d" />
      </Box>
    </Group>
  );
}

export function HealthFields({ field }: { field: Maybe<'HealthRules'> }) {
  return (
    <Columns count={3}>
      <TextField field={field.at('window')} label={t.window} description={t.windowHelp} />
      <NumberField field={field.at('min_calls')} label={t.minCalls} description={t.minCallsHelp} />
      <NumberField field={field.at('bad_ratio')} label={t.badRatio} description={t.badRatioHelp} allowDecimal />
      <TextField field={field.at('slow')} label={t.slow} description={t.slowHelp} />
      <TextField field={field.at('cooldown')} label={t.cooldown} description={t.cooldownHelp} />
      <NumberField field={field.at('recover_after')} label={t.recoverAfter} description={t.recoverAfterHelp} />
    </Columns>
  );
}

export function DigestFields({ field }: { field: Maybe<'Digest'> }) {
  return (
    <OptionalFields field={field} blank={{ window: '10m' }} label={t.digest}>
      <Columns>
        <TextField field={field.at('window')} label={t.digestWindow} required />
        <NameField
          field={field.at('template')}
          kind="templates"
          label={t.digestTemplate}
          description={t.digestTemplateHelp}
        />
      </Columns>
    </OptionalFields>
  );
}

export function UrgencyFields({ field }: { field: Field<Pick<Schemas['Template'], 'priority' | 'ttl'>> }) {
  return (
    <Columns>
      <ChoiceField field={field.at('priority')} label={common.priority} choices={priorities} unset={common.default} />
      <TextField field={field.at('ttl')} label={common.ttl} description={t.ttlHelp} />
    </Columns>
  );
}

export function SensitiveField({ field }: { field: Bound<boolean> }) {
  return <SwitchField field={field} label={common.sensitive} description={t.sensitiveHelp} />;
}
