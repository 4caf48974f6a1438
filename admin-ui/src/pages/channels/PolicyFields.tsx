import { Anchor, Badge, Divider, Group, Stack, Text } from '@mantine/core';
import type { ReactNode } from 'react';
import type { Schemas } from '@/api/client';
import { useGet } from '@/api/queries';
import type { Field } from '@/form/field';
import { ChoiceField, NumberField, TextField } from '@/form/inputs';
import { HealthFields, RateLimitsField, RetryFields } from '@/form/policies';
import { common } from '@/i18n/common';
import { Columns } from '@/ui/Page';
import { policyHelp, policyLabels, pools, t } from './words';

type Channel = Schemas['NamedChannel'];

interface PartProps<Part extends keyof typeof policyLabels> {
  root: Field<Channel>;
  part: Part;
  children(field: Field<Channel[Part]>, label: string): ReactNode;
}

/** A part of the policy, which follows its default until it is edited. */
function Inheritable<Part extends keyof typeof policyLabels>({ root, part, children }: PartProps<Part>) {
  const key: keyof typeof policyLabels = part;
  const inherited = root.value.inherited ?? [];
  const follows = inherited.includes(part) || root.value[part] === undefined;
  const field = root.through((next) => ({ ...next, inherited: inherited.filter((name) => name !== part) })).at(part);
  const reset = () => root.set({ ...root.value, [part]: undefined });
  return (
    <Stack gap={6}>
      <div>
        <Group gap="xs">
          <Text fw={500}>{policyLabels[key]}</Text>
          {follows ? (
            <Badge size="sm">{common.default}</Badge>
          ) : (
            <Anchor component="button" type="button" size="xs" className="edit-only" onClick={reset}>
              {t.useDefault}
            </Anchor>
          )}
        </Group>
        <Text size="xs" c="dimmed">
          {policyHelp[key]}
        </Text>
      </div>
      {children(field, policyLabels[key])}
    </Stack>
  );
}

export function PolicyFields({ root }: { root: Field<Channel> }) {
  // Rules that are left out of a channel's own would be the built-in ones, so an edit starts from the settings'.
  const usualHealth = useGet('/v1/settings').data?.health;
  return (
    <>
      <Columns count={3}>
        <Inheritable root={root} part="timeout">
          {(field, label) => <TextField field={field} aria-label={label} placeholder={t.providersOwn} />}
        </Inheritable>
        <Inheritable root={root} part="concurrency">
          {(field, label) => <NumberField field={field} aria-label={label} placeholder={t.providersOwn} />}
        </Inheritable>
        <Inheritable root={root} part="pool">
          {(field, label) => <ChoiceField field={field} aria-label={label} choices={pools} />}
        </Inheritable>
      </Columns>
      <Divider color="var(--line)" />
      <Inheritable root={root} part="rate_limits">
        {(field) => <RateLimitsField field={field} />}
      </Inheritable>
      <Divider color="var(--line)" />
      <Inheritable root={root} part="retry">
        {(field) => <RetryFields field={field} />}
      </Inheritable>
      <Divider color="var(--line)" />
      <Inheritable root={root} part="health">
        {(field) => <HealthFields field={field.or(usualHealth)} />}
      </Inheritable>
    </>
  );
}
