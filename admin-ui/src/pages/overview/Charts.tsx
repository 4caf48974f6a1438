import { Box, Group, Paper, Text, useComputedColorScheme } from '@mantine/core';
import { useState } from 'react';
import type { Schemas } from '@/api/client';
import { common } from '@/i18n/common';
import { formatMillis, formatNumber, formatShortNumber, formatTime } from '@/i18n/format';
import { Columns, Section } from '@/ui/Page';
import { State } from '@/ui/values';
import { Plot, type Point, type Shape } from './Plot';
import { t } from './words';

const COUNTS = { format: formatNumber, formatTick: formatShortNumber };

const TRAFFIC: Shape = {
  ...COUNTS,
  height: 190,
  series: [
    { key: 'accepted', label: common.accepted, tone: 'busy' },
    { key: 'sent', label: t.sent, tone: 'good' },
    { key: 'failed', label: t.failed, tone: 'wary' },
    { key: 'dead', label: common.dead, tone: 'bad' },
  ],
};

const BACKLOG: Shape = { ...COUNTS, height: 130, series: [{ key: 'backlog', label: common.pending, tone: 'busy' }] };

const LATENCY: Shape = {
  format: formatMillis,
  formatTick: formatMillis,
  height: 130,
  series: [
    { key: 'latency_p50_ms', label: 'p50', tone: 'good' },
    { key: 'latency_p99_ms', label: 'p99', tone: 'busy' },
  ],
};

function Legend({ shape, point }: { shape: Shape; point?: Point }) {
  return shape.series.map(({ key, label, tone }) => (
    <Text key={key} size="xs" c="dimmed">
      <State tone={tone}>
        {label} {point?.[key] != null && <b>{shape.format(point[key])}</b>}
      </State>
    </Text>
  ));
}

function Chart({ title, points, shape }: { title: string; points: Point[]; shape: Shape }) {
  const [index, setIndex] = useState(-1);
  const pointed = points[index];
  const awayFromPointer = index < points.length / 2 ? { right: 16 } : { left: 60 };
  const legend = shape.series.length > 1 && (
    <Group gap="sm">
      <Legend shape={shape} />
    </Group>
  );
  return (
    <Section title={title} actions={legend}>
      <Box pos="relative">
        {/* A canvas keeps the colours that it was drawn in. */}
        <Plot key={useComputedColorScheme()} shape={shape} points={points} onPoint={setIndex} />
        {pointed && (
          <Paper
            withBorder
            shadow="sm"
            p="xs"
            pos="absolute"
            top={0}
            style={{ ...awayFromPointer, pointerEvents: 'none' }}
          >
            <Text size="xs" fw={500}>
              {formatTime(pointed.at)}
            </Text>
            <Legend shape={shape} point={pointed} />
          </Paper>
        )}
      </Box>
    </Section>
  );
}

export function Charts({ overview: { points, step } }: { overview: Schemas['Overview'] }) {
  return (
    <>
      <Chart title={t.traffic({ step })} points={points} shape={TRAFFIC} />
      <Columns>
        <Chart title={t.backlog} points={points} shape={BACKLOG} />
        <Chart title={t.latency} points={points} shape={LATENCY} />
      </Columns>
    </>
  );
}
