import { Badge, DataList, Group, Text } from '@mantine/core';
import type { PropsWithChildren, ReactNode } from 'react';
import { formatTime } from '@/i18n/format';
import { t } from './words';

export const tones = {
  good: 'var(--mantine-color-teal-6)',
  busy: 'var(--mantine-color-blue-5)',
  wary: 'var(--mantine-color-yellow-6)',
  bad: 'var(--mantine-color-red-6)',
  quiet: 'var(--mantine-color-gray-5)',
};
export type Tone = keyof typeof tones;

export function State({ tone, children }: PropsWithChildren<{ tone: Tone }>) {
  return (
    <span className="state">
      <span className="dot" style={{ background: tones[tone] }} />
      {children}
    </span>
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
  return <span className="dim">{children}</span>;
}

const MOST_LABELS = 40;

export function Labels({ items }: { items: string[] }) {
  return (
    <Group gap={4}>
      {items.slice(0, MOST_LABELS).map((item) => (
        <Badge key={item}>{item}</Badge>
      ))}
      {items.length > MOST_LABELS && <Dim>{t.andMore({ count: items.length - MOST_LABELS })}</Dim>}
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
    <span className="cut" title={children ?? undefined}>
      {children}
    </span>
  );
}
