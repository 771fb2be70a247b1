import type { ComponentChildren } from "preact";
import { tick } from "../format";
import { useSize } from "../parts/pieces";
import type { Axis } from "./scales";

const [LEFT, RIGHT, TOP, BOTTOM] = [58, 12, 10, 38];

export interface Point {
  x: number;
  y: number;
  radius: number;
  kind: string;
  title: string;
  isChosen: boolean;
  choose: () => void;
}

export type Placing = (value: number) => number;

interface Props {
  label: string;
  points: Point[];
  x: Axis;
  y: Axis;
  /** Draws what lies behind the points. */
  children?: (x: Placing, y: Placing) => ComponentChildren;
}

/** It fills the room that it is given. A table beside it selects the same things by keyboard. */
export function Scatter({ label, points, x, y, children }: Props) {
  const [ref, { width, height }] = useSize<HTMLDivElement>();
  const across: Placing = (value) => LEFT + (width - LEFT - RIGHT) * x.part(value);
  const up: Placing = (value) => height - BOTTOM - (height - BOTTOM - TOP) * y.part(value);
  const chosenLast = points.toSorted(
    (a, b) => Number(a.isChosen) - Number(b.isChosen) || b.radius - a.radius,
  );
  return (
    <div ref={ref} class="scatter">
      {width > LEFT && height > BOTTOM && (
        <svg class="chart" width={width} height={height} role="img" aria-label={label}>
          {x.ticks.map((value) => (
            <g key={value} transform={`translate(${across(value)} 0)`}>
              <line class="axis" y1={TOP} y2={height - BOTTOM} />
              <text y={height - BOTTOM + 15} text-anchor="middle">
                {tick(value)}
              </text>
            </g>
          ))}
          {y.ticks.map((value) => (
            <g key={value} transform={`translate(0 ${up(value)})`}>
              <line class="axis" x1={LEFT} x2={width - RIGHT} />
              <text x={LEFT - 6} dy="0.32em" text-anchor="end">
                {tick(value)}
              </text>
            </g>
          ))}
          <text x={(LEFT + width - RIGHT) / 2} y={height - 5} text-anchor="middle">
            {x.title}
          </text>
          <text transform={`translate(10 ${(height - BOTTOM) / 2}) rotate(-90)`} text-anchor="middle">
            {y.title}
          </text>
          {children?.(across, up)}
          {chosenLast.map((point, index) => (
            // biome-ignore lint/a11y/noStaticElementInteractions: the table selects by keyboard
            <circle
              key={index}
              class={point.isChosen ? "point chosen" : "point"}
              data-kind={point.kind}
              cx={across(point.x)}
              cy={up(point.y)}
              r={point.radius}
              onClick={point.choose}
            >
              <title>{point.title}</title>
            </circle>
          ))}
        </svg>
      )}
    </div>
  );
}
