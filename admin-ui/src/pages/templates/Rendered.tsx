import { Text } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { common } from '@/i18n/common';
import { CodeBlock, HtmlFrame } from '@/ui/content';
import { Disclosure } from '@/ui/Page';
import { State } from '@/ui/values';
import { t } from './words';

export function Rendered({ preview }: { preview: Schemas['Preview'] }) {
  return (
    <>
      <CodeBlock label={common.title} text={preview.title} />
      {preview.html && <HtmlFrame html={preview.html} />}
      <CodeBlock label={common.body} text={preview.body} />
      {preview.shortened && (
        <Text>
          <State tone="wary">{t.shortened}</State>
        </Text>
      )}
      <Disclosure label={t.payload} open={!preview.body}>
        <CodeBlock text={preview.payload} />
      </Disclosure>
    </>
  );
}
