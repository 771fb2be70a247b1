/** Draws a row's ratio and its interval, on a logarithmic axis that fits the rows in sight. */

import type { Change, Range } from "../data";

export const WIDTH = 150;
const MARGIN = 6;
/** An interval may widen the axis by this factor, since one wide interval would squeeze all the others. */
const MOST_WIDENING = 1.5;

export const times = (ratio: number) => `${ratio >= 100 ? ratio.toFixed(0) : ratio.toFixed(2)}x`;

/** The axis has 1, and the ratios that were judged. Those of rows too small for that are mostly noise. */
export function axisOf(rows: Change[]): Range {
  const judged = rows.filter((row) => row.interval);
  const ratios = (judged.length ? judged : rows).flatMap((row) => row.ratio || []);
  const ends = judged.flatMap((row) => row.interval ?? []);
  const [low, high] = [Math.min(0.99, ...ratios), Math.max(1.01, ...ratios)];
  return [
    Math.max(low / MOST_WIDENING, Math.min(low, ...ends)),
    Math.min(high * MOST_WIDENING, Math.max(high, ...ends)),
  ];
}

function place([low, high]: Range, ratio: number): number {
  const part = Math.log(ratio / low) / Math.log(high / low);
  return MARGIN + (WIDTH - 2 * MARGIN) * Math.max(0, Math.min(1, part));
}

export function Axis({ axis }: { axis: Range }) {
  return (
    <span class="axis-ends" style={{ width: `${WIDTH}px` }}>
      <span>{times(axis[0])}</span>
      <span>{times(axis[1])}</span>
    </span>
  );
}

export function Interval({ row, axis }: { row: Change; axis: Range }) {
  const { ratio, interval } = row;
  if (!ratio) return null;
  const x = place(axis, ratio);
  const beyond = ratio > axis[1] ? 1 : ratio < axis[0] ? -1 : 0;
  return (
    <svg width={WIDTH} height={16} class="interval" data-verdict={row.verdict} role="img">
      <title>{[times(ratio), row.interval_text].filter(Boolean).join(", interval ")}</title>
      <line class="axis" x1={place(axis, 1)} x2={place(axis, 1)} y1={0} y2={16} />
      {interval && <line x1={place(axis, interval[0])} x2={place(axis, interval[1])} y1={8} y2={8} />}
      {beyond ? <path d={`M${x - 2 * beyond} 5v6l${5 * beyond} -3z`} /> : <circle cx={x} cy={8} r={2.5} />}
    </svg>
  );
}
