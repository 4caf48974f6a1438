import { Anchor } from '@mantine/core';
import { useState } from 'react';
import type { Schemas } from '@/api/client';
import { Form, useForm } from '@/form/Form';
import { SecretField, TextField } from '@/form/inputs';
import { common } from '@/i18n/common';
import { Doorway } from './Doorway';
import { signIn } from './session';
import { t } from './words';

export function SignIn({ firstRun }: { firstRun: boolean }) {
  const [usesToken, setUsesToken] = useState(firstRun);
  const form = useForm({} as Schemas['SignIn'], ({ token, ...user }) => signIn(usesToken ? { token } : user));
  const { root } = form;
  return (
    <Doorway title={firstRun ? t.welcome : t.signIn}>
      <Form form={form} submit={t.signIn}>
        {usesToken ? (
          <SecretField field={root.at('token')} label={t.token} description={t.tokenHelp} required autoFocus />
        ) : (
          <>
            <TextField field={root.at('user')} label={t.user} autoComplete="username" required autoFocus />
            <SecretField field={root.at('password')} label={common.password} autoComplete="current-password" required />
          </>
        )}
      </Form>
      {!firstRun && (
        <Anchor component="button" onClick={() => setUsesToken(!usesToken)}>
          {usesToken ? t.withPassword : t.withToken}
        </Anchor>
      )}
    </Doorway>
  );
}
