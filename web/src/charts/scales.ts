/** The axes of charts. */

import type { Range } from "../data";

export interface Axis {
  title: string;
  ends: Range;
  ticks: number[];
  /** From 0 to 1 between its ends. */
  part: (value: number) => number;
}

/** Round values between two ends, about `count` of them. */
export function roundTicks([low, high]: Range, count: number): number[] {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((each) => each * power >= rough) ?? 10);
  const first = Math.ceil(low / step);
  return Array.from(
    { length: Math.floor(high / step) - first + 1 },
    (_, at) => +((first + at) * step).toPrecision(12),
  );
}

const extent = (values: number[]): Range => [
  values.reduce((a, b) => Math.min(a, b), values[0] ?? 1),
  values.reduce((a, b) => Math.max(a, b), values[0] ?? 1),
];

export function linearAxis(values: number[], title: string): Axis {
  const [least, most] = extent(values);
  const margin = (most - least || Math.abs(most) || 1) * 0.06;
  const [low, high] = [least - margin, most + margin];
  return {
    title,
    ends: [low, high],
    ticks: roundTicks([low, high], 7),
    part: (value) => (value - low) / (high - low),
  };
}

export function logAxis(values: number[], title: string): Axis {
  const [least, most] = extent(values);
  const [low, high] = [least / 2, most * 2];
  const first = Math.ceil(Math.log10(low));
  const powers = Array.from(
    { length: Math.floor(Math.log10(high)) - first + 2 },
    (_, at) => 10 ** (first + at - 1),
  );
  const ticks = powers.flatMap((power) => (powers.length > 3 ? [power] : [power, 2 * power, 5 * power]));
  return {
    title,
    ends: [low, high],
    ticks: ticks.filter((tick) => tick >= low && tick <= high),
    part: (value) => Math.log(value / low) / Math.log(high / low),
  };
}
