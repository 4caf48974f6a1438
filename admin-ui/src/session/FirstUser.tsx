import { Anchor, Text } from '@mantine/core';
import { navigate } from 'wouter/use-browser-location';
import { api } from '@/api/client';
import { Form, useForm } from '@/form/Form';
import { NewNameField, SecretField } from '@/form/inputs';
import { common } from '@/i18n/common';
import { Doorway } from './Doorway';
import { signIn } from './session';
import { t } from './words';

export function FirstUser({ onSkip }: { onSkip(): void }) {
  const form = useForm({ name: '', password: '' }, async ({ name, password }) => {
    await api.put('/v1/users/{name}', { path: { name }, body: { role: 'admin', password } });
    navigate('/overview');
    await signIn({ user: name, password });
  });
  return (
    <Doorway title={t.firstUser}>
      <Text c="dimmed">{t.firstUserHelp}</Text>
      <Form form={form} submit={common.create}>
        <NewNameField field={form.root.at('name')} label={t.user} autoComplete="username" autoFocus />
        <SecretField field={form.root.at('password')} label={common.password} description={t.passwordHelp} required />
      </Form>
      <Anchor component="button" onClick={onSkip}>
        {t.skip}
      </Anchor>
    </Doorway>
  );
}
