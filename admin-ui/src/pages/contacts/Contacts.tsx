import { Autocomplete, Button } from '@mantine/core';
import { useState } from 'react';
import { Link } from 'wouter';
import type { Schemas } from '@/api/client';
import type { Field } from '@/form/field';
import { TextField } from '@/form/inputs';
import { OptionalFields, PairsField } from '@/form/lists';
import { NamesField } from '@/form/names';
import { common, titles } from '@/i18n/common';
import { openErase } from '@/pages/jobs/dialogs';
import { jobKinds } from '@/pages/jobs/words';
import { ResourceEditor } from '@/resource/ResourceEditor';
import { ResourceList } from '@/resource/ResourceList';
import { resourcePage } from '@/resource/resourcePage';
import { useAbilities } from '@/session/session';
import { Columns, Section } from '@/ui/Page';
import { Dim } from '@/ui/values';
import { ADDRESS_KINDS } from './addressKinds';
import { Import } from './Import';
import { t } from './words';

const IMPORT = '_import';

export const Contacts = resourcePage(ContactList, ({ name }) =>
  name === IMPORT ? <Import /> : <ContactEditor name={name} />,
);

function ContactList() {
  const can = useAbilities();
  return (
    <ResourceList
      kind="contacts"
      words={t}
      actions={
        can.configure && (
          <Button variant="default" component={Link} href={`/contacts/${IMPORT}`}>
            {jobKinds.import}
          </Button>
        )
      }
      columns={[
        { title: t.addresses, cell: ({ addresses }) => Object.values(addresses ?? {}).join(', '), fills: true },
        { title: common.locale, cell: ({ locale }) => locale, from: 'md' },
        { title: t.timeZone, cell: ({ time_zone }) => time_zone, from: 'md' },
        { title: t.optOut, cell: ({ opt_out }) => <Dim>{opt_out?.join(', ')}</Dim>, from: 'lg' },
      ]}
    />
  );
}

function ContactEditor({ name }: { name: string }) {
  const can = useAbilities();
  const actions = () => (
    <>
      <Button variant="default" component={Link} href={`/history?contact=${name}`}>
        {titles.history}
      </Button>
      {can.configure && (
        <Button variant="default" onClick={() => openErase(name)}>
          {jobKinds.erase}
        </Button>
      )}
    </>
  );
  return (
    <ResourceEditor kind="contacts" name={name} words={t} blank={{ addresses: { email: '' } }} actions={actions}>
      {(root) => (
        <>
          <Section title={t.addresses} help={t.addressesHelp}>
            <PairsField field={root.at('addresses')} keys={ADDRESS_KINDS} />
          </Section>
          <Preferences root={root} />
        </>
      )}
    </ResourceEditor>
  );
}

function Preferences({ root }: { root: Field<Schemas['NamedContact']> }) {
  const [timeZones] = useState(() => Intl.supportedValuesOf('timeZone'));
  const [zone, hours] = [root.at('time_zone'), root.at('quiet_hours')];
  return (
    <Section title={t.preferences}>
      <Columns>
        <TextField field={root.at('locale')} label={common.locale} placeholder="zh-CN" />
        <Autocomplete
          label={t.timeZone}
          data={timeZones}
          limit={50}
          value={zone.value ?? ''}
          error={zone.error}
          onChange={(name) => zone.set(name || undefined)}
        />
      </Columns>
      <NamesField field={root.at('opt_out')} from={[{ kind: 'categories' }]} label={t.optOut} />
      <OptionalFields
        field={hours}
        blank={{ from: '22:00', to: '07:00' }}
        label={t.quietHours}
        description={t.quietHelp}
      >
        <Columns>
          <TextField field={hours.at('from')} type="time" label={t.quietFrom} required />
          <TextField field={hours.at('to')} type="time" label={t.quietTo} required />
        </Columns>
      </OptionalFields>
    </Section>
  );
}
