import type { Schemas } from '@/api/client';
import { FoldedList } from '@/form/FoldedList';
import type { Field } from '@/form/field';
import { ChoiceField, JsonField, LongTextField, TextField } from '@/form/inputs';
import { NameField } from '@/form/names';
import { SensitiveField, UrgencyFields } from '@/form/policies';
import { common, formats } from '@/i18n/common';
import { useProviderChoices } from '@/pages/channels/providers';
import { NEW } from '@/resource/kinds';
import { ResourceEditor } from '@/resource/ResourceEditor';
import { ResourceList } from '@/resource/ResourceList';
import { resourcePage } from '@/resource/resourcePage';
import { Columns, Disclosure, Section } from '@/ui/Page';
import { Cut, Dim } from '@/ui/values';
import { PreviewPanel } from './PreviewPanel';
import { RevisionsPanel } from './RevisionsPanel';
import { t } from './words';

type Variant = Schemas['Variant'];

const audienceOf = ({ locale, provider, channel }: Variant) => [locale, provider, channel].filter(Boolean).join(' · ');

export const Templates = resourcePage(TemplateList, TemplateEditor);

function TemplateList() {
  return (
    <ResourceList
      kind="templates"
      words={t}
      columns={[
        { title: t.content, cell: ({ title, body }) => title ?? body, fills: true },
        { title: common.format, cell: ({ format }) => formats[format ?? 'text'], from: 'xs' },
        {
          title: t.variants,
          cell: ({ variants }) => (
            <Dim>
              <Cut>{variants?.map(audienceOf).join(', ')}</Cut>
            </Dim>
          ),
          from: 'md',
        },
      ]}
    />
  );
}

function TemplateEditor({ name }: { name: string }) {
  return (
    <ResourceEditor
      kind="templates"
      name={name}
      words={t}
      blank={{ title: 'Hello, {{ name }}', body: 'This is for **{{ name }}**.', format: 'markdown' }}
      aside={(root) => (
        <>
          <PreviewPanel named={root.value} />
          {name !== NEW && <RevisionsPanel name={name} onOpen={(template) => root.set({ name, ...template })} />}
        </>
      )}
    >
      {(root) => (
        <>
          <Section title={t.content} help={t.contentHelp}>
            <ContentFields field={root} />
          </Section>
          <Section title={t.variants} help={t.variantsHelp}>
            <FoldedList
              field={root.at('variants')}
              blank={{}}
              addLabel={t.addVariant}
              untitled={t.newVariant}
              heading={(variant) => ({ title: audienceOf(variant) })}
            >
              {(variant) => <VariantFields field={variant} />}
            </FoldedList>
          </Section>
          <Section title={t.delivery}>
            <UrgencyFields field={root} />
            <NameField
              field={root.at('category')}
              kind="categories"
              label={common.category}
              placeholder={common.none}
            />
            <SensitiveField field={root.at('sensitive')} />
          </Section>
        </>
      )}
    </ResourceEditor>
  );
}

function ContentFields({ field }: { field: Field<Pick<Variant, 'title' | 'body' | 'format' | 'options'>> }) {
  return (
    <>
      <TextField field={field.at('title')} label={common.title} />
      <LongTextField field={field.at('body')} label={common.body} code />
      <ChoiceField field={field.at('format')} label={common.format} choices={formats} unset={common.default} />
      <Disclosure label={common.options} open={Boolean(field.value.options)}>
        <JsonField field={field.at('options')} aria-label={common.options} description={t.optionsHelp} />
      </Disclosure>
    </>
  );
}

function VariantFields({ field }: { field: Field<Variant> }) {
  const providers = useProviderChoices();
  return (
    <>
      <Columns count={3}>
        <TextField field={field.at('locale')} label={common.locale} placeholder={t.any} />
        <ChoiceField field={field.at('provider')} label={common.provider} choices={providers} unset={t.any} />
        <NameField field={field.at('channel')} kind="channels" label={common.channel} placeholder={t.any} />
      </Columns>
      <ContentFields field={field} />
    </>
  );
}
