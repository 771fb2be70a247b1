import { useMemo, useState } from "preact/hooks";
import { type Access, type Buffer, type Memory, usePart } from "./data";
import { count, plural, size, some } from "./format";
import { Details, NodeLinks } from "./parts/Details";
import { Card, Facts, Figure, Notes, useSize } from "./parts/pieces";
import { type Column, Table } from "./parts/Table";
import { namesOf, type Props } from "./state";

const [LEFT, TOP, HEIGHT] = [64, 18, 190];
const users = (accesses: Access[]) => [...new Set(accesses.flatMap((each) => each.nodes))];
const leaders = (accesses: Access[]) =>
  some([...new Set(accesses.map((each) => each.nodes[0] ?? each.op))], 2);

function storage(row: Buffer): string {
  const parts = [
    row.in_place && "in place",
    row.offset !== null && `at ${count(row.offset)}`,
    row.reuses.length && `after ${some(row.reuses, 2)}`,
  ];
  return parts.filter(Boolean).join(", ");
}

/** From 0 to 1 over the lines in which anything is live. */
function scaleOf({ timeline }: Memory): (line: number) => number {
  const [first, last] = [timeline[0]?.line ?? 0, timeline.at(-1)?.line ?? 1];
  return (line) => (line - first) / (last - first || 1);
}

function Grid({ top, width }: { top: number; width: number }) {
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
    </>
  );
}

function Timeline({ run, state, chosen, update, memory }: Props & { memory: Memory }) {
  const [ref, { width }] = useSize<HTMLDivElement>();
  const [hovered, setHovered] = useState<Memory["steps"][number]>();
  const scale = scaleOf(memory);
  const x = (line: number) => LEFT + (width - LEFT) * scale(line);
  const y = (bytes: number) => TOP + HEIGHT * (1 - bytes / (memory.peak_bytes || 1));
  const path = memory.timeline
    .map((point) => `H${x(point.line).toFixed(1)}V${y(point.bytes).toFixed(1)}`)
    .join("");
  const steps = memory.steps.filter(([line]) => scale(line) >= 0 && scale(line) < 1);
  const under = (event: MouseEvent) => steps.findLast(([line]) => x(line) <= event.offsetX);
  const liveAt = (line: number) => memory.timeline.findLast((point) => point.line <= line)?.bytes ?? 0;
  const marked = steps.filter(
    ([line, , nodes]) => state.at === `${memory.stage}:${line}` || (nodes.length > 0 && chosen.has(nodes[0])),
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
  return (
    <div ref={ref}>
      {/* biome-ignore lint/a11y/useKeyWithClickEvents: the table below selects by keyboard */}
      <svg
        class="chart"
        width={width}
        height={TOP + HEIGHT + 8}
        role="img"
        aria-label="Live bytes over the schedule"
        onMouseMove={(event) => setHovered(under(event))}
        onMouseLeave={() => setHovered(undefined)}
        onClick={(event) => {
          const step = under(event);
          if (step) update({ at: `${memory.stage}:${step[0]}`, nodes: namesOf(run, step[2]) });
        }}
      >
        {width > LEFT && (
          <>
            <Grid top={memory.peak_bytes} width={width} />
            <path class="area" d={`M${LEFT} ${y(0)}${path}`} />
            {marked.map(([line]) => band(line, "marked"))}
            {hovered && band(hovered[0], "hovered")}
            <text class="peak" x={peak} y={TOP - 5} text-anchor="middle">
              ▼
            </text>
            <text
              class="peak"
              x={peak + (peak > width / 2 ? -10 : 10)}
              y={TOP - 5}
              text-anchor={peak > width / 2 ? "end" : "start"}
            >
              peak
            </text>
          </>
        )}
      </svg>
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
  isChosen: (row: Buffer) => boolean;
  choose: (row: Buffer) => void;
}

function Arena({ memory, arena, isChosen, choose }: Placed) {
  const [ref, { width }] = useSize<HTMLDivElement>();
  const rows = memory.rows.filter((row) => row.arena === arena);
  const top = Math.max(1, ...rows.map((row) => (row.offset ?? 0) + row.bytes));
  const x = (line: number) => LEFT + (width - LEFT) * scaleOf(memory)(line);
  return (
    <div ref={ref}>
      <svg class="chart" width={width} height={TOP + HEIGHT + 8} role="img" aria-label={`Places in ${arena}`}>
        <Grid top={top} width={width} />
        {width > LEFT &&
          rows.map((row) => (
            // biome-ignore lint/a11y/noStaticElementInteractions: the table below selects by keyboard
            <rect
              key={row.name}
              class={`slice ${row.at_peak ? "at-peak" : ""} ${isChosen(row) ? "chosen" : ""}`}
              x={x(row.first)}
              width={x(row.last + 1) - x(row.first)}
              y={TOP + HEIGHT * (1 - ((row.offset ?? 0) + row.bytes) / top)}
              height={Math.max(1.5, (HEIGHT * row.bytes) / top)}
              onClick={() => choose(row)}
            >
              <title>{`${row.name}: ${size(row.bytes)}, written by ${leaders(row.writers)}`}</title>
            </rect>
          ))}
      </svg>
    </div>
  );
}

function columnsOf(memory: Memory): Column<Buffer>[] {
  const scale = scaleOf(memory);
  const lifetime = (row: Buffer) => (
    <span class={`bar ${row.at_peak ? "" : "cool"}`} title={`lines ${row.first} to ${row.last}`}>
      <span
        style={{
          marginLeft: `${100 * scale(row.first)}%`,
          width: `${100 * (scale(row.last + 1) - scale(row.first))}%`,
        }}
      />
    </span>
  );
  const columns: Column<Buffer>[] = [
    { title: "Size", width: 76, right: true, cell: (row) => size(row.bytes), value: (row) => row.bytes },
    {
      title: "Peak",
      width: 50,
      cell: (row) => (row.at_peak ? "live" : ""),
      value: (row) => Number(row.at_peak),
    },
    { title: "Lifetime", width: 150, cell: lifetime, value: (row) => -row.first },
    { title: "Buffer", cell: (row) => row.name, value: (row) => row.name },
    { title: "Written by", cell: (row) => leaders(row.writers) },
    { title: "Read by", cell: (row) => leaders(row.readers) },
  ];
  return memory.rows.some(storage) ? [...columns, { title: "Storage", cell: storage }] : columns;
}

const MOST_ARENAS = 3;

export function MemoryView(props: Props) {
  const { run, state, update } = props;
  const memory = usePart<Memory>(run.memory);
  const columns = useMemo(() => memory && columnsOf(memory), [memory]);
  if (!memory || !columns) return null;
  const buffer = memory.rows.find((row) => state.at === `buffer:${row.name}`);
  const isChosen = (row: Buffer) => (buffer ? row === buffer : row.nodes.includes(state.nodes[0]));
  const choose = (row: Buffer) => update({ at: `buffer:${row.name}`, nodes: row.nodes });
  const arenas = [...new Set(memory.rows.flatMap((row) => row.arena ?? []))];
  const more =
    arenas.length > MOST_ARENAS
      ? [`${plural(arenas.length - MOST_ARENAS, "further allocation")} are not drawn.`]
      : [];
  return (
    <>
      <div class="sheet">
        {memory.alarms.map((text) => (
          <p key={text} class="alarm" role="alert">
            {text}
          </p>
        ))}
        <h1>
          {memory.estimated ? `Memory, estimated from ${memory.source}` : `Memory, by ${memory.source}`}
        </h1>
        <div class="figures">
          <Figure
            value={size(memory.peak_bytes)}
            label={`${memory.estimated ? "estimated " : ""}peak of the activations`}
          />
          {memory.allocated_bytes !== null && (
            <Figure value={size(memory.allocated_bytes)} label="allocated by the compiler" />
          )}
          <Figure
            value={size(memory.unshared_bytes)}
            label={`in all ${plural(memory.rows.length, "buffer")}`}
          />
        </div>
        <Card
          title={
            <>
              Live bytes <span class="dim">{`over the lines of ${memory.stage}`}</span>
            </>
          }
        >
          <Timeline {...props} memory={memory} />
          <p class="caption">
            Live at the peak: <NodeLinks names={memory.peak_nodes} update={update} />
          </p>
        </Card>
        {arenas.slice(0, MOST_ARENAS).map((arena) => (
          <Card
            key={arena}
            title={
              <>
                {`Places in ${arena}`} <span class="dim">orange ones are live at the peak</span>
              </>
            }
          >
            <Arena memory={memory} arena={arena} isChosen={isChosen} choose={choose} />
          </Card>
        ))}
        <Card title="Buffers">
          <Table label="Buffers" columns={columns} rows={memory.rows} isChosen={isChosen} choose={choose} />
        </Card>
        <Notes
          title="Notes"
          notes={[...memory.notes, ...more, "Inputs, outputs and weights do not count."]}
        />
      </div>
      <Details {...props}>
        {buffer && (
          <>
            <h3>Buffer {buffer.name}</h3>
            <Facts
              pairs={[
                ["bytes", count(buffer.bytes)],
                ["lines", `${buffer.first} to ${buffer.last}`],
                ["storage", storage(buffer)],
                [
                  "read by",
                  buffer.readers.length > 0 && (
                    <NodeLinks key="r" names={users(buffer.readers)} update={update} />
                  ),
                ],
              ]}
            />
          </>
        )}
      </Details>
    </>
  );
}
