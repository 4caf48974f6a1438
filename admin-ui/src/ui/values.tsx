import { Badge, Box, DataList, Group, Text } from '@mantine/core';
import type { PropsWithChildren, ReactNode } from 'react';
import { formatTime } from '@/i18n/format';

export const tones = { good: 'teal.6', busy: 'blue.5', wary: 'yellow.6', bad: 'red.6', quiet: 'gray.5' };
export type Tone = keyof typeof tones;

export function State({ tone, children }: PropsWithChildren<{ tone: Tone }>) {
  return (
    <Box component="span" style={{ whiteSpace: 'nowrap' }}>
      <Box component="span" display="inline-block" w={8} h={8} mr={7} mb={1} bdrs="xl" bg={tones[tone]} />
      {children}
    </Box>
  );
}

export function When({ time }: { time: string }) {
  return (
    <time dateTime={time} title={formatTime(time, 'full')}>
      {formatTime(time)}
    </time>
  );
}

export function Dim({ children }: PropsWithChildren) {
  return (
    <Text span inherit c="dimmed">
      {children}
    </Text>
  );
}

export function Labels({ items }: { items: string[] }) {
  return (
    <Group gap={4}>
      {items.map((item) => (
        <Badge key={item}>{item}</Badge>
      ))}
    </Group>
  );
}

export function Figure({ label, children }: PropsWithChildren<{ label: string }>) {
  return (
    <div>
      <Text size="xs" c="dimmed">
        {label}
      </Text>
      <Text fz={22} fw={600} lh={1.4}>
        {children}
      </Text>
    </div>
  );
}

export type Fact = [label: string, value: ReactNode];

/** Those without a value are left out. */
export function Facts({ facts }: { facts: Fact[] }) {
  const known = facts.filter(([, value]) => value || value === 0);
  return (
    <DataList size="sm" gap={6} labelWidth={110}>
      {known.map(([label, value]) => (
        <DataList.Item key={label}>
          <DataList.ItemLabel>{label}</DataList.ItemLabel>
          <DataList.ItemValue className="prose">{value}</DataList.ItemValue>
        </DataList.Item>
      ))}
    </DataList>
  );
}

/** Keeps one long value from taking a table's whole width. */
export function Cut({ children }: { children: string | null | undefined }) {
  return (
    <Text span inherit truncate display="block" maw={220} title={children ?? undefined}>
      {children}
    </Text>
  );
}
