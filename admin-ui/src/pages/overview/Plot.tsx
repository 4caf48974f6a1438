import 'uplot/dist/uPlot.min.css';
import { useLayoutEffect, useRef } from 'react';
import uPlot from 'uplot';
import type { Schemas } from '@/api/client';
import { formatTime } from '@/i18n/format';
import { type Tone, tones } from '@/ui/values';

export type Point = Schemas['OverviewPoint'];

export interface Shape {
  series: { key: Exclude<keyof Point, 'at'>; label: string; tone: Tone }[];
  height: number;
  format(value: number): string;
  formatTick(value: number): string;
}

const DAY = 24 * 3600_000;
const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) => [1, 2, 5].map((step) => step * 10 ** power)).flat();

/** A canvas does not understand `var(--name)`. */
const resolve = (variable: string) => getComputedStyle(document.body).getPropertyValue(variable.slice(4, -1));

function area(color: string): uPlot.Series {
  const fill = ({ ctx, bbox }: uPlot) => {
    const fading = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
    fading.addColorStop(0, `${color}33`);
    fading.addColorStop(1, `${color}03`);
    return fading;
  };
  // A value between two gaps has no line, so it needs a dot.
  const isolated = ({ data }: uPlot, series: number) => {
    const values = Array.from(data[series] ?? []);
    return values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? at : []));
  };
  const points = { show: false, filter: isolated, fill: color };
  return { stroke: color, width: 1.5, fill, points, paths: uPlot.paths.spline?.() };
}

function optionsFor({ series, height, formatTick }: Shape) {
  const font = `12px ${resolve('var(--mantine-font-family)')}`;
  const axis = { font, stroke: resolve('var(--mantine-color-dimmed)'), ticks: { show: false } };
  const times: uPlot.Axis.DynamicValues = (_plot, ticks, _axis, _room, step) =>
    ticks.map((tick) => formatTime(tick, step >= DAY ? 'day' : 'clock'));
  return {
    height,
    ms: 1,
    padding: [8, 16, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false, y: false } },
    scales: { y: { range: (_plot, _least, most) => [0, Math.max(1, 1.05 * most)] } },
    series: [{}, ...series.map(({ tone }) => area(resolve(tones[tone])))],
    axes: [
      { ...axis, size: 26, space: 60, grid: { show: false }, values: times },
      {
        ...axis,
        size: 54,
        space: 22,
        incrs: WHOLE_STEPS,
        grid: { stroke: resolve('var(--line)'), width: 1 },
        values: (_plot, ticks) => ticks.map(formatTick),
      },
    ],
  } satisfies Partial<uPlot.Options>;
}

interface Props {
  shape: Shape;
  points: Point[];
  /** Told the index of the point under the pointer, or -1. */
  onPoint(index: number): void;
}

export function Plot({ shape, points, onPoint }: Props) {
  const frame = useRef<HTMLDivElement>(null);
  const plot = useRef<uPlot>(null);

  useLayoutEffect(() => {
    const element = frame.current as HTMLDivElement;
    const hooks = { setCursor: [({ cursor }: uPlot) => onPoint(cursor.idx ?? -1)] };
    const drawn = new uPlot({ ...optionsFor(shape), width: element.clientWidth, hooks }, [[]], element);
    const resizing = new ResizeObserver(() => drawn.setSize({ width: element.clientWidth, height: shape.height }));
    resizing.observe(element);
    plot.current = drawn;
    return () => {
      resizing.disconnect();
      drawn.destroy();
    };
  }, [shape, onPoint]);

  useLayoutEffect(() => {
    const values = shape.series.map(({ key }) => points.map((point) => point[key] ?? null));
    plot.current?.setData([points.map(({ at }) => Date.parse(at)), ...values]);
  }, [shape, points]);

  return <div ref={frame} style={{ height: shape.height, overflow: 'hidden' }} />;
}
