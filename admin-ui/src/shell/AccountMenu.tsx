import { Button, Menu } from '@mantine/core';
import { ChevronDown } from 'lucide-react';
import { api } from '@/api/client';
import { useAction } from '@/api/queries';
import { roles } from '@/i18n/common';
import { openPasswordChange } from '@/session/PasswordChange';
import { useSession } from '@/session/session';
import { t as sessionWords } from '@/session/words';
import { t } from './words';

export function AccountMenu() {
  const person = useSession().data?.signed_in;
  const signOut = useAction(
    () => api.delete('/v1/session'),
    () => location.assign('/'),
  );
  return (
    <Menu position="bottom-end" width={190}>
      <Menu.Target>
        <Button variant="subtle" color="gray" size="compact-sm" maw={160} rightSection={<ChevronDown size={14} />}>
          {person?.user ?? sessionWords.token}
        </Button>
      </Menu.Target>
      <Menu.Dropdown>
        <Menu.Label>{person && roles[person.role]}</Menu.Label>
        {person?.user && <Menu.Item onClick={openPasswordChange}>{sessionWords.changePassword}</Menu.Item>}
        <Menu.Item component="a" href="/docs" target="_blank">
          {t.reference}
        </Menu.Item>
        <Menu.Item onClick={() => signOut.mutate()}>{t.signOut}</Menu.Item>
      </Menu.Dropdown>
    </Menu>
  );
}
