import { modals } from '@mantine/modals';
import { api } from '@/api/client';
import { tell } from '@/api/queries';
import { Form, useForm } from '@/form/Form';
import { SecretField } from '@/form/inputs';
import { enterSession } from './session';
import { t } from './words';

export const openPasswordChange = () => modals.open({ title: t.changePassword, children: <PasswordChange /> });

function PasswordChange() {
  const form = useForm({ current_password: '', password: '' }, async (body) => {
    enterSession(await api.put('/v1/session/password', { body }));
    modals.closeAll();
    tell(t.passwordChanged);
  });
  return (
    <Form form={form} submit={t.changePassword}>
      <SecretField
        field={form.root.at('current_password')}
        label={t.currentPassword}
        autoComplete="current-password"
        required
        data-autofocus
      />
      <SecretField field={form.root.at('password')} label={t.newPassword} description={t.passwordHelp} required />
    </Form>
  );
}
