/** The charts of memory over the lines of the schedule. They zoom together. */

import { useMemo, useState } from "preact/hooks";
import { Clipped, placing, type Zoom, ZoomingChart } from "../charts/zoom";
import type { Access, Buffer, Memory } from "../data";
import { size, some } from "../format";
import { useSize } from "../parts/pieces";
import type { Props } from "../state";

const [LEFT, TOP, HEIGHT, BOTTOM] = [64, 18, 150, 20];

export const leaders = (accesses: Access[]) => [...new Set(accesses.map((each) => each.nodes[0] ?? each.op))];

function Grid({ top, width, zoom }: { top: number; width: number; zoom: Zoom }) {
  return (
    <>
      {[0, 0.5, 1].map((part) => (
        <g key={part} transform={`translate(0 ${TOP + HEIGHT * (1 - part)})`}>
          <line class="axis" x1={LEFT} x2={width} />
          <text x={LEFT - 8} dy="0.32em" text-anchor="end">
            {size(top * part)}
          </text>
        </g>
      ))}
      <text x={LEFT} y={TOP + HEIGHT + 15}>{`line ${zoom.range[0]}`}</text>
      <text x={width} y={TOP + HEIGHT + 15} text-anchor="end">{`line ${zoom.range[1] - 1}`}</text>
    </>
  );
}

export function LiveBytes({ selection, select, memory, zoom }: Props & { memory: Memory; zoom: Zoom }) {
  const [ref, { width }] = useSize<HTMLDivElement>();
  const [hovered, setHovered] = useState<Memory["steps"][number]>();
  const x = placing(zoom, LEFT, width);
  const y = (bytes: number) => TOP + HEIGHT * (1 - bytes / (memory.peak_bytes || 1));
  const path = useMemo(
    () =>
      memory.timeline.map((point) => `H${x(point.line).toFixed(1)}V${y(point.bytes).toFixed(1)}`).join(""),
    [width, ...zoom.range],
  );
  const under = (value: number) => memory.steps.findLast(([line]) => line <= value);
  const liveAt = (line: number) => memory.timeline.findLast((point) => point.line <= line)?.bytes ?? 0;
  const marked = memory.steps.filter(
    ([line, , nodes]) =>
      selection.at === `${memory.stage}:${line}` || nodes.some((node) => selection.chosen.has(node)),
  );
  const band = (line: number, kind: string) => (
    <rect
      key={line}
      class={kind}
      x={x(line)}
      width={Math.max(2, x(line + 1) - x(line))}
      y={TOP}
      height={HEIGHT}
    />
  );
  const peak = memory.peak ? x(memory.peak.line + 0.5) : 0;
  const isPeakLeft = peak < width / 2;
  return (
    <div ref={ref}>
      <ZoomingChart
        zoom={zoom}
        label="Live bytes over the schedule"
        left={LEFT}
        width={width}
        height={TOP + HEIGHT + BOTTOM}
        hover={(value) => setHovered(value === null ? undefined : under(value))}
        pick={(value) => {
          const step = under(value);
          if (step) select({ at: `${memory.stage}:${step[0]}`, nodes: step[2] });
        }}
      >
        <Grid top={memory.peak_bytes} width={width} zoom={zoom} />
        <Clipped left={LEFT} width={width}>
          <path class="area" d={`M${x(memory.timeline[0]?.line ?? 0)} ${y(0)}${path}`} />
          {marked.map(([line]) => band(line, "marked"))}
          {hovered && band(hovered[0], "hovered")}
          <text class="peak" x={peak} y={TOP - 5} text-anchor="middle">
            ▼
          </text>
          <text
            class="peak"
            x={peak + (isPeakLeft ? 10 : -10)}
            y={TOP - 5}
            text-anchor={isPeakLeft ? "start" : "end"}
          >
            peak
          </text>
        </Clipped>
      </ZoomingChart>
      <p class="cut caption">
        {hovered ? (
          <>
            <b>{size(liveAt(hovered[0]))}</b> at line {hovered[0]}: <code>{hovered[1]}</code>
          </>
        ) : (
          <>
            The peak is at line {memory.peak?.line}: <code>{memory.peak?.text}</code>
          </>
        )}
      </p>
    </div>
  );
}

interface Placed {
  memory: Memory;
  arena: string;
  zoom: Zoom;
  isChosen: (row: Buffer) => boolean;
  choose: (row: Buffer) => void;
}

export function Arena({ memory, arena, zoom, isChosen, choose }: Placed) {
  const [ref, { width }] = useSize<HTMLDivElement>();
  const [from, to] = zoom.range;
  const rows = memory.rows.filter((row) => row.arena === arena && row.last >= from && row.first < to);
  const top = rows.reduce((most, row) => Math.max(most, (row.offset ?? 0) + row.bytes), 1);
  const x = placing(zoom, LEFT, width);
  const yOf = (row: Buffer) => TOP + HEIGHT * (1 - ((row.offset ?? 0) + row.bytes) / top);
  const heightOf = (row: Buffer) => Math.max(1.5, (HEIGHT * row.bytes) / top);
  const pick = (line: number, y: number) => {
    const isUnder = (row: Buffer) =>
      row.first <= line && line < row.last + 1 && yOf(row) <= y && y <= yOf(row) + heightOf(row);
    const row = rows.findLast(isUnder);
    if (row) choose(row);
  };
  return (
    <div ref={ref}>
      <ZoomingChart
        zoom={zoom}
        label={`Places in ${arena}`}
        left={LEFT}
        width={width}
        height={TOP + HEIGHT + BOTTOM}
        pick={pick}
      >
        <Grid top={top} width={width} zoom={zoom} />
        <Clipped left={LEFT} width={width}>
          {rows.map((row) => (
            <rect
              key={row.name}
              class={`slice ${row.at_peak ? "at-peak" : ""} ${isChosen(row) ? "chosen" : ""}`}
              x={x(row.first)}
              width={x(row.last + 1) - x(row.first)}
              y={yOf(row)}
              height={heightOf(row)}
            >
              <title>{`${row.name}: ${size(row.bytes)}, written by ${some(leaders(row.writers), 2)}`}</title>
            </rect>
          ))}
        </Clipped>
      </ZoomingChart>
    </div>
  );
}
