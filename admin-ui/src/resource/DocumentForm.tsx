import { Button, Fieldset, Group, Stack, Text } from '@mantine/core';
import type { PropsWithChildren } from 'react';
import { BareForm } from '@/form/Form';
import { common } from '@/i18n/common';
import { useAbilities } from '@/session/session';
import { Problem } from '@/ui/Problem';
import type { Draft } from './useDocument';
import { t } from './words';

export function DocumentForm<Value>({ draft, children }: PropsWithChildren<{ draft: Draft<Value> }>) {
  const can = useAbilities();
  const isNew = !draft.etag;
  return (
    <BareForm onSubmit={draft.save}>
      <Fieldset variant="unstyled" disabled={!can.configure} miw={0}>
        <Stack>{children}</Stack>
      </Fieldset>
      {can.configure ? (
        <Stack className={draft.isDirty ? 'save-bar' : undefined} gap="xs">
          <Problem error={draft.error} />
          <Group gap="xs">
            <Button type="submit" loading={draft.isSaving} disabled={!isNew && !draft.isDirty}>
              {isNew ? common.create : common.save}
            </Button>
            {!isNew && draft.isDirty && (
              <Button variant="default" onClick={draft.discard}>
                {t.discard}
              </Button>
            )}
          </Group>
        </Stack>
      ) : (
        <Text c="dimmed">{t.readOnly}</Text>
      )}
    </BareForm>
  );
}
