import { SwitchField } from '@/form/inputs';
import { DigestFields, describeLimits, RateLimitsField } from '@/form/policies';
import { common } from '@/i18n/common';
import { ResourceEditor } from '@/resource/ResourceEditor';
import { ResourceList } from '@/resource/ResourceList';
import { resourcePage } from '@/resource/resourcePage';
import { Section } from '@/ui/Page';
import { categoryWords as t } from './words';

export const Categories = resourcePage(CategoryList, CategoryEditor);

function CategoryList() {
  return (
    <ResourceList
      kind="categories"
      words={t}
      columns={[
        { title: t.required, cell: ({ required }) => required && common.yes },
        { title: t.caps, cell: ({ caps }) => describeLimits(caps) },
        { title: t.digest, cell: ({ digest }) => digest?.window, from: 'xs' },
      ]}
    />
  );
}

function CategoryEditor({ name }: { name: string }) {
  return (
    <ResourceEditor kind="categories" name={name} words={t} blank={{}}>
      {(root) => (
        <Section title={t.rules}>
          <SwitchField field={root.at('required')} label={t.required} description={t.requiredHelp} />
          <RateLimitsField field={root.at('caps')} label={t.caps} description={t.capsHelp} />
          <DigestFields field={root.at('digest')} />
        </Section>
      )}
    </ResourceEditor>
  );
}
