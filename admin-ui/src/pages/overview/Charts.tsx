import '@mantine/charts/styles.css';
import { AreaChart } from '@mantine/charts';
import { Group, Text } from '@mantine/core';
import type { Schemas } from '@/api/client';
import { common } from '@/i18n/common';
import { formatMillis, formatNumber, formatShortNumber, formatTime } from '@/i18n/format';
import { Columns, Section } from '@/ui/Page';
import { State, type Tone, tones } from '@/ui/values';
import { t } from './words';

type Point = Schemas['OverviewPoint'];

interface ChartProps {
  title: string;
  points: Point[];
  series: [name: keyof Point, label: string, tone: Tone][];
  height: number;
  inMillis?: boolean;
}

const TWO_DAYS = 48 * 3600_000;

function Chart({ title, points, series, height, inMillis }: ChartProps) {
  const spansDays = Date.now() - Date.parse(points[0]?.at ?? '') > TWO_DAYS;
  const ticks = new Map(points.map(({ at }) => [formatTime(at), formatTime(at, spansDays ? 'day' : 'clock')]));
  const legend = series.length > 1 && (
    <Group gap="sm">
      {series.map(([name, label, tone]) => (
        <Text key={name} size="xs" c="dimmed">
          <State tone={tone}>{label}</State>
        </Text>
      ))}
    </Group>
  );
  return (
    <Section title={title} actions={legend}>
      <AreaChart
        h={height}
        data={points.map((point) => ({ ...point, label: formatTime(point.at) }))}
        dataKey="label"
        series={series.map(([name, label, tone]) => ({ name, label, color: tones[tone] }))}
        curveType="monotone"
        withDots={false}
        connectNulls={false}
        strokeWidth={1.5}
        strokeDasharray="0"
        gridColor="var(--line)"
        tickLine="none"
        valueFormatter={inMillis ? formatMillis : formatNumber}
        xAxisProps={{ minTickGap: 48, tickFormatter: (label) => ticks.get(label) ?? '' }}
        yAxisProps={{
          width: 'auto',
          interval: 0,
          padding: { top: 8 },
          allowDecimals: false,
          tickFormatter: inMillis ? formatMillis : formatShortNumber,
        }}
        areaChartProps={{ accessibilityLayer: false }}
      />
    </Section>
  );
}

export default function Charts({ overview: { points, step } }: { overview: Schemas['Overview'] }) {
  return (
    <>
      <Chart
        title={t.traffic({ step })}
        points={points}
        height={190}
        series={[
          ['accepted', t.accepted, 'busy'],
          ['sent', t.sent, 'good'],
          ['failed', t.failed, 'wary'],
          ['dead', common.dead, 'bad'],
        ]}
      />
      <Columns>
        <Chart title={t.backlog} points={points} height={130} series={[['backlog', t.backlog, 'busy']]} />
        <Chart
          title={t.latency}
          points={points}
          height={130}
          inMillis
          series={[
            ['latency_p50_ms', 'p50', 'good'],
            ['latency_p99_ms', 'p99', 'busy'],
          ]}
        />
      </Columns>
    </>
  );
}
