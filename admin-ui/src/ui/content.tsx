import { ActionIcon, Box, CopyButton, Text } from '@mantine/core';
import { Check, Copy } from 'lucide-react';
import { common } from '@/i18n/common';
import { t } from './words';

export function CodeBlock({ label, text }: { label?: string; text: string | null | undefined }) {
  if (!text) return null;
  return (
    <div>
      {label && (
        <Text size="xs" c="dimmed" mb={4}>
          {label}
        </Text>
      )}
      <Box className="well" pos="relative">
        <Box
          component="pre"
          className="prose"
          tabIndex={0}
          m={0}
          p="xs"
          pr={36}
          ff="monospace"
          fz="xs"
          mah={360}
          style={{ overflowY: 'auto' }}
        >
          {text}
        </Box>
        {/* Browsers have no clipboard for a page that is served over plain HTTP. */}
        {isSecureContext && (
          <CopyButton value={text}>
            {({ copied, copy }) => (
              <ActionIcon
                variant="subtle"
                color="gray"
                pos="absolute"
                top={4}
                right={4}
                onClick={copy}
                aria-label={copied ? common.copied : common.copy}
              >
                {copied ? <Check size={15} /> : <Copy size={15} />}
              </ActionIcon>
            )}
          </CopyButton>
        )}
      </Box>
    </div>
  );
}

/** The sandbox runs no script, and the page's security policy lets it load nothing from outside. */
export function HtmlFrame({ html }: { html: string }) {
  const style = { width: '100%', height: 260, background: 'white', colorScheme: 'light' };
  return <iframe className="well" title={t.htmlFrame} sandbox="" srcDoc={html} style={style} />;
}
