import { Paper, Text } from '@mantine/core';
import { api, type Schemas } from '@/api/client';
import { Form, useForm } from '@/form/Form';
import { TextField, TimeField } from '@/form/inputs';
import { TargetField } from '@/form/names';
import { RecipientsField } from '@/form/RecipientsField';
import { common, titles } from '@/i18n/common';
import { DeliveryStatus } from '@/pages/history/status';
import { CodeBlock } from '@/ui/content';
import { Rows } from '@/ui/DataTable';
import { Columns, Page, Section, Split } from '@/ui/Page';
import { curl } from './curl';
import { type Message, MessageFields } from './MessageFields';
import { t } from './words';

export function Send() {
  const form = useForm({} as Message, (body) =>
    api.post('/v1/messages', { body, query: { wait: body.send_at ? undefined : '3s' } }),
  );
  const { root, result } = form;
  const aside = (
    <>
      {result && <Outcome accepted={result} />}
      <Section title={t.curl}>
        <CodeBlock text={curl('/v1/messages', root.value)} />
      </Section>
    </>
  );
  return (
    <Page title={titles.send} help={t.help}>
      <Split aside={aside}>
        <Paper withBorder p="md">
          <Form form={form} submit={t.send}>
            <Columns>
              <TargetField field={root} withTopics />
              <RecipientsField field={root.at('to')} />
            </Columns>
            <MessageFields field={root}>
              <TimeField field={root.at('send_at')} label={t.sendAt} />
              <TextField field={root.at('idempotency_key')} label={t.idempotencyKey} />
              <TextField field={root.at('dedup_key')} label={t.dedupKey} />
              <TextField field={root.at('ordering_key')} label={common.orderingKey} />
            </MessageFields>
          </Form>
        </Paper>
      </Split>
    </Page>
  );
}

function Outcome({ accepted: { duplicate, deliveries } }: { accepted: Schemas['Accepted'] }) {
  return (
    <Section title={duplicate ? t.duplicate : common.accepted}>
      {deliveries.length === 0 ? (
        <Text>{t.noDeliveries}</Text>
      ) : (
        <Rows
          rows={deliveries}
          rowKey={({ id }) => id}
          href={({ id }) => `/history?delivery=${id}`}
          columns={[
            { title: common.status, cell: ({ status }) => <DeliveryStatus status={status} /> },
            { title: common.recipient, cell: ({ contact, to, subscription }) => contact ?? to ?? subscription },
            { title: common.reason, cell: ({ reason }) => reason, fills: true },
          ]}
        />
      )}
    </Section>
  );
}
