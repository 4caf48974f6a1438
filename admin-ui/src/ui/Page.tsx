import { Anchor, Group, Paper, SimpleGrid, Stack, Text, Title } from '@mantine/core';
import { useDocumentTitle } from '@mantine/hooks';
import { ChevronLeft } from 'lucide-react';
import { type PropsWithChildren, type ReactNode, useState } from 'react';
import { Link } from 'wouter';
import { titles } from '@/i18n/common';

interface HeadingProps {
  title: string;
  help?: string;
  actions?: ReactNode;
}

function Heading({ order, title, help, actions }: HeadingProps & { order: 1 | 2 }) {
  return (
    <div>
      <Group justify="space-between" gap="xs">
        <Title order={order} className="prose">
          {title}
        </Title>
        {actions && <Group gap="xs">{actions}</Group>}
      </Group>
      {help && (
        <Text c="dimmed" mt={2}>
          {help}
        </Text>
      )}
    </div>
  );
}

interface PageProps extends PropsWithChildren<HeadingProps> {
  parent?: keyof typeof titles;
  narrow?: boolean;
}

export function Page({ parent, narrow, children, ...heading }: PageProps) {
  useDocumentTitle(`${heading.title} · Belfry`);
  return (
    <Stack maw={narrow ? 820 : undefined}>
      <div>
        {parent && (
          <Anchor
            component={Link}
            href={`/${parent}`}
            c="dimmed"
            display="inline-flex"
            style={{ alignItems: 'center' }}
          >
            <ChevronLeft size={15} />
            {titles[parent]}
          </Anchor>
        )}
        <Heading order={1} {...heading} />
      </div>
      {children}
    </Stack>
  );
}

export function Section({ children, ...heading }: PropsWithChildren<HeadingProps>) {
  return (
    <Paper component="section" withBorder p="md" miw={0}>
      <Stack gap="sm">
        <Heading order={2} {...heading} />
        {children}
      </Stack>
    </Paper>
  );
}

/** Side by side, where there is room. */
export function Columns({ count = 2, children }: PropsWithChildren<{ count?: number }>) {
  return (
    <SimpleGrid type="container" cols={{ base: 1, '440px': count }} spacing="sm">
      {children}
    </SimpleGrid>
  );
}

/** Work on the left, and what comes of it on the right. */
export function Split({ aside, children }: PropsWithChildren<{ aside: ReactNode }>) {
  return (
    <Group align="flex-start">
      <Stack flex="3 1 26rem" miw={0}>
        {children}
      </Stack>
      <Stack flex="2 1 20rem" miw={0}>
        {aside}
      </Stack>
    </Group>
  );
}

export function Disclosure({ label, open, children }: PropsWithChildren<{ label: ReactNode; open?: boolean }>) {
  const [startsOpen] = useState(open);
  return (
    <details open={startsOpen}>
      <summary>{label}</summary>
      <Stack gap="sm" pt="sm">
        {children}
      </Stack>
    </details>
  );
}
