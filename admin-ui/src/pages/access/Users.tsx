import type { Schemas } from '@/api/client';
import { ChoiceField, SecretField } from '@/form/inputs';
import { OptionalFields } from '@/form/lists';
import { NamesField } from '@/form/names';
import { common, roles } from '@/i18n/common';
import { NEW } from '@/resource/kinds';
import { ResourceEditor } from '@/resource/ResourceEditor';
import { ResourceList } from '@/resource/ResourceList';
import { resourcePage } from '@/resource/resourcePage';
import { Section } from '@/ui/Page';
import { roleHelp, userWords as t } from './words';

export const Users = resourcePage(UserList, UserEditor);

function UserList() {
  return (
    <ResourceList
      kind="users"
      words={t}
      columns={[
        { title: t.role, cell: ({ role }) => roles[role] },
        { title: t.sees, cell: ({ apps }) => (apps ? apps.join(', ') || common.none : t.allApps), fills: true },
      ]}
    />
  );
}

const withoutAdminScope = (user: Schemas['NamedUser']) => (user.role === 'admin' ? { ...user, apps: undefined } : user);

function UserEditor({ name }: { name: string }) {
  return (
    <ResourceEditor kind="users" name={name} words={t} blank={{ role: 'viewer' }}>
      {(root) => (
        <Section title={t.access}>
          <SecretField
            field={root.at('password')}
            label={common.password}
            description={t.passwordHelp}
            required={name === NEW}
          />
          <ChoiceField
            field={root.through(withoutAdminScope).at('role')}
            label={t.role}
            description={roleHelp[root.value.role]}
            choices={roles}
          />
          {root.value.role !== 'admin' && (
            <OptionalFields field={root.at('apps')} blank={[]} label={t.scoped}>
              <NamesField field={root.at('apps')} from={[{ kind: 'apps' }]} label={t.sees} />
            </OptionalFields>
          )}
        </Section>
      )}
    </ResourceEditor>
  );
}
