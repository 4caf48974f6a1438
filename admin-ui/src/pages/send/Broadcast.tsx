import { NativeSelect } from '@mantine/core';
import { useState } from 'react';
import { ChoiceField } from '@/form/inputs';
import { TargetField } from '@/form/names';
import { common, titles } from '@/i18n/common';
import { JobForm, type JobRequest, ScheduleFields } from '@/pages/jobs/JobForm';
import { UploadSection } from '@/pages/jobs/UploadSection';
import { Columns, Page, Section } from '@/ui/Page';
import { type Message, MessageFields } from './MessageFields';
import { t } from './words';

const BLANK: JobRequest = { kind: 'broadcast', message: {} };

export function Broadcast() {
  const [columnKey, setColumnKey] = useState<'to_column' | 'contact_column'>('to_column');
  return (
    <Page title={titles.broadcast} help={t.broadcastHelp} narrow>
      <JobForm initial={BLANK}>
        {(root) => {
          const message = root.at('message').as<Message>();
          const readColumnAs = (key: typeof columnKey) => {
            root.set({ ...root.value, [columnKey]: undefined, [key]: root.value[columnKey] });
            setColumnKey(key);
          };
          return (
            <>
              <UploadSection field={root.at('upload')}>
                {(columns) => (
                  <Columns>
                    <ChoiceField field={root.at(columnKey)} label={t.toColumn} choices={columns} unset="" required />
                    <NativeSelect
                      label={t.holds}
                      data={[
                        { value: 'to_column', label: t.addresses },
                        { value: 'contact_column', label: t.contacts },
                      ]}
                      value={columnKey}
                      onChange={({ target }) => readColumnAs(target.value as typeof columnKey)}
                    />
                  </Columns>
                )}
              </UploadSection>
              <Section title={common.message}>
                <TargetField field={message} />
                <MessageFields field={message} />
              </Section>
              <Section title={t.schedule}>
                <ScheduleFields root={root} />
              </Section>
            </>
          );
        }}
      </JobForm>
    </Page>
  );
}
