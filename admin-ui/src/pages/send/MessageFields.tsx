import type { PropsWithChildren } from 'react';
import type { Schemas } from '@/api/client';
import type { Field } from '@/form/field';
import { ChoiceField, JsonField, LongTextField, TextField } from '@/form/inputs';
import { PairsField } from '@/form/lists';
import { NameField } from '@/form/names';
import { SensitiveField, UrgencyFields } from '@/form/policies';
import { common, formats } from '@/i18n/common';
import { Columns, Disclosure } from '@/ui/Page';
import { t } from './words';

export type Message = Schemas['MessageRequest'];

const withoutOwnText = (message: Message) => ({ ...message, title: undefined, body: undefined, format: undefined });

/** What a message says. `children` are further options. */
export function MessageFields({ field, children }: PropsWithChildren<{ field: Field<Message> }>) {
  return (
    <>
      <Columns>
        <NameField
          field={field.through(withoutOwnText).at('template')}
          kind="templates"
          label={common.template}
          description={t.templateHelp}
          placeholder={common.none}
        />
        {field.value.template ? (
          <TextField field={field.at('locale')} label={common.locale} placeholder="zh-CN" />
        ) : (
          <ChoiceField field={field.at('format')} label={common.format} choices={formats} />
        )}
      </Columns>
      {!field.value.template && (
        <>
          <TextField field={field.at('title')} label={common.title} />
          <LongTextField field={field.at('body')} label={common.body} />
        </>
      )}
      <JsonField field={field.at('data')} label={common.data} description={t.dataHelp} />
      <Disclosure label={common.advanced}>
        <UrgencyFields field={field} />
        <Columns>
          <TextField field={field.at('type')} label={common.type} placeholder="order.paid" />
          <NameField field={field.at('category')} kind="categories" label={common.category} />
          {children}
        </Columns>
        <PairsField field={field.at('tags')} label={common.tags} />
        <JsonField field={field.at('options')} label={common.options} description={t.optionsHelp} />
        <SensitiveField field={field.at('sensitive')} />
      </Disclosure>
    </>
  );
}
