import { Group } from '@mantine/core';
import { useState } from 'react';
import type { Schemas } from '@/api/client';
import { useTrial } from '@/api/useTrial';
import { Field } from '@/form/field';
import { ChoiceField, JsonField, TextField } from '@/form/inputs';
import { NameField } from '@/form/names';
import { common } from '@/i18n/common';
import { useProviderChoices } from '@/pages/channels/providers';
import { Section } from '@/ui/Page';
import { Problem } from '@/ui/Problem';
import { Rendered } from './Rendered';
import { t } from './words';

type Sample = Omit<Schemas['PreviewRequest'], 'template'>;

export function PreviewPanel({ named: { name: _, ...template } }: { named: Schemas['NamedTemplate'] }) {
  const [sample, setSample] = useState<Sample>({ provider: 'smtp', data: { name: 'Ada' } });
  const body = { ...sample, template, provider: sample.channel ? undefined : sample.provider };
  const { data: preview, error } = useTrial('/v1/templates/preview', { body });
  const root = Field.root(sample, setSample);
  const provider = root.through((next) => ({ ...next, channel: undefined })).at('provider');
  return (
    <Section title={common.preview}>
      <ChoiceField field={provider} label={t.previewAs} choices={useProviderChoices()} />
      <Group grow align="flex-start" gap="sm">
        <NameField field={root.at('channel')} kind="channels" label={t.orChannel} />
        <TextField field={root.at('locale')} label={common.locale} placeholder="zh-CN" />
      </Group>
      <JsonField field={root.at('data')} label={t.sampleData} />
      <Problem error={error} />
      {preview && <Rendered preview={preview} />}
    </Section>
  );
}
