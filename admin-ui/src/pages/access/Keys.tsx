import { Button, Stack, Text } from '@mantine/core';
import { modals } from '@mantine/modals';
import { api, type Schemas } from '@/api/client';
import { useAction, usePages } from '@/api/queries';
import { Form, useForm } from '@/form/Form';
import { TextField } from '@/form/inputs';
import { common } from '@/i18n/common';
import { confirm } from '@/ui/confirm';
import { CodeBlock } from '@/ui/content';
import { DataTable } from '@/ui/DataTable';
import { Section } from '@/ui/Page';
import { Dim, When } from '@/ui/values';
import { keyWords as t } from './words';

export function Keys({ app }: { app: string }) {
  const keys = usePages('/v1/apps/{name}/keys', { path: { name: app } });
  const revoke = useAction((id: string) => api.delete('/v1/apps/{name}/keys/{id}', { path: { name: app, id } }));
  const askToRevoke = ({ id, label }: Schemas['KeySummary']) =>
    confirm({ title: t.revokeTitle({ name: label ?? id }), help: t.revokeHelp, action: t.revoke }, () =>
      revoke.mutate(id),
    );
  const add = (
    <Button
      variant="default"
      size="xs"
      onClick={() => modals.open({ title: t.add, closeOnClickOutside: false, children: <NewKey app={app} /> })}
    >
      {t.add}
    </Button>
  );
  return (
    <Section title={t.keys} actions={add}>
      <DataTable
        list={keys}
        rowKey={({ id }) => id}
        empty={t.empty}
        columns={[
          { title: t.key, cell: ({ id, label }) => <span title={id}>{label ?? id}</span>, fills: true },
          { title: t.lastUsed, cell: ({ last_used_at: used }) => (used ? <When time={used} /> : <Dim>{t.never}</Dim>) },
          {
            title: common.actions,
            cell: (key) => (
              <Button variant="default" size="compact-sm" onClick={() => askToRevoke(key)}>
                {t.revoke}
              </Button>
            ),
          },
        ]}
      />
    </Section>
  );
}

function NewKey({ app }: { app: string }) {
  const form = useForm({} as Schemas['KeyRequest'], (body) =>
    api.post('/v1/apps/{name}/keys', { path: { name: app }, body }),
  );
  if (form.result) {
    return (
      <Stack gap="xs">
        <Text>{t.shownOnce}</Text>
        <CodeBlock text={form.result.key} />
      </Stack>
    );
  }
  return (
    <Form form={form} submit={common.create}>
      <TextField field={form.root.at('label')} label={t.label} data-autofocus />
    </Form>
  );
}
