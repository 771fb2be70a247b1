import { useLayoutEffect, useMemo } from "preact/hooks";
import { useZoom, ZoomButtons } from "../charts/zoom";
import type { Access, Buffer, Memory, Range } from "../data";
import { count, plural, size } from "../format";
import { Details, NodeLinks } from "../parts/Details";
import { Alarms, Card, Facts, Figure, Notes, Notice, Some } from "../parts/pieces";
import { type Column, Table } from "../parts/Table";
import { namesOf, nodesNamed } from "../selection";
import { type Props, split } from "../state";
import { usePart } from "../unpack";
import { Arena, LiveBytes, leaders } from "./charts";

const [MOST_ARENAS, FEWEST_LINES] = [3, 4];

/** The lines in which anything is live. */
const linesOf = ({ timeline }: Memory): Range => [timeline[0]?.line ?? 0, timeline.at(-1)?.line ?? 1];

/** The panel lists them all. */
function firstOf(accesses: Access[]): string {
  const [first = "", ...others] = leaders(accesses);
  return others.length ? `${first} +${others.length}` : first;
}

function storage(row: Buffer): string {
  const parts = [
    row.in_place && "in place",
    row.offset !== null && `at ${count(row.offset)}`,
    row.reuses.length && `after ${row.reuses.join(", ")}`,
  ];
  return parts.filter(Boolean).join(", ");
}

function columnsOf(memory: Memory): Column<Buffer>[] {
  const [first, last] = linesOf(memory);
  const percent = (lines: number) => `${(100 * lines) / (last - first || 1)}%`;
  const lifetime = (row: Buffer) => (
    <span class={`bar ${row.at_peak ? "" : "cool"}`} title={`lines ${row.first} to ${row.last}`}>
      <span style={{ marginLeft: percent(row.first - first), width: percent(row.last + 1 - row.first) }} />
    </span>
  );
  const columns: Column<Buffer>[] = [
    { title: "Size", width: 76, right: true, cell: (row) => size(row.bytes), value: (row) => row.bytes },
    {
      title: "Peak",
      width: 52,
      cell: (row) => (row.at_peak ? "live" : ""),
      value: (row) => Number(row.at_peak),
    },
    { title: "Lifetime", width: 120, cell: lifetime, value: (row) => -row.first },
    { title: "Buffer", name: (row) => row.name, value: (row) => row.name },
    { title: "Written by", name: (row) => firstOf(row.writers) },
    { title: "Read by", name: (row) => firstOf(row.readers) },
  ];
  return memory.rows.some(storage) ? [...columns, { title: "Storage", optional: 1, cell: storage }] : columns;
}

function BufferFacts({ buffer, ...props }: Props & { buffer: Buffer }) {
  const links = (accesses: Access[]) => {
    const names = [...new Set(accesses.flatMap((each) => each.nodes))];
    return names.length > 0 && <NodeLinks {...props} nodes={nodesNamed(props.run, names)} />;
  };
  return (
    <>
      <h3>Buffer {buffer.name}</h3>
      <Facts
        pairs={[
          ["bytes", count(buffer.bytes)],
          ["lines", `${buffer.first} to ${buffer.last}`],
          ["storage", storage(buffer)],
          ["written by", links(buffer.writers)],
          ["read by", links(buffer.readers)],
        ]}
      />
    </>
  );
}

function Buffers({ memory, ...props }: Props & { memory: Memory }) {
  const { run, selection, select } = props;
  const columns = useMemo(() => columnsOf(memory), [memory]);
  const buffer = memory.rows.find((row) => selection.at === `buffer:${row.name}`);
  const used = useMemo(() => {
    const names = new Set(namesOf(run, selection.nodes));
    const isUsed = (access: Access) => access.nodes.some((name) => names.has(name));
    if (split(selection.at)[0] === "buffer") return new Set(buffer && [buffer]);
    return new Set(memory.rows.filter((row) => row.writers.some(isUsed) || row.readers.some(isUsed)));
  }, [selection]);
  const [first] = used;
  const zoom = useZoom("lines", linesOf(memory), FEWEST_LINES, first?.first ?? memory.peak?.line);
  useLayoutEffect(() => {
    const [from, to] = zoom.range;
    if (first && ![...used].some((row) => row.last >= from && row.first < to)) zoom.reveal(first.first);
  }, [selection.key]);
  const isChosen = (row: Buffer) => used.has(row);
  const choose = (row: Buffer) => select({ at: `buffer:${row.name}`, nodes: nodesNamed(run, row.nodes) });
  const arenas = [...new Set(memory.rows.flatMap((row) => row.arena ?? []))];
  const titled = (title: string, remark: string) => (
    <>
      {title} <span class="dim grow">{remark}</span>
      <ZoomButtons zoom={zoom} />
    </>
  );
  // A click in the chart must not scroll that away.
  const isFromChart = split(selection.at)[0] === memory.stage;
  return (
    <>
      <div class="sheet">
        <Alarms texts={memory.alarms} />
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
        <Card title={titled("Live bytes", `over the lines of ${memory.stage}; drag to zoom`)}>
          <LiveBytes {...props} memory={memory} zoom={zoom} />
          <p class="caption">
            Live at the peak: <NodeLinks {...props} nodes={nodesNamed(run, memory.peak_nodes)} />
          </p>
        </Card>
        <Some
          items={arenas}
          most={MOST_ARENAS}
          remark={() => " allocations"}
          draw={(arena) => (
            <Card key={arena} title={titled(`Places in ${arena}`, "orange ones are live at the peak")}>
              <Arena memory={memory} arena={arena} zoom={zoom} isChosen={isChosen} choose={choose} />
            </Card>
          )}
        />
        <Card title="Buffers">
          {!selection.isEmpty && !first && <Notice>No buffer here is the selection's.</Notice>}
          <Table
            label="Buffers"
            columns={columns}
            rows={memory.rows}
            isChosen={isChosen}
            choose={choose}
            follows={selection.isEmpty || isFromChart ? "" : selection.key}
            isMain
          />
        </Card>
        <Notes title="Notes" notes={[...memory.notes, "Inputs, outputs and weights do not count."]} />
      </div>
      <Details {...props}>{buffer && <BufferFacts {...props} buffer={buffer} />}</Details>
    </>
  );
}

export function MemoryView(props: Props) {
  const memory = usePart<Memory>(props.run.memory);
  return memory ? <Buffers {...props} memory={memory} /> : null;
}
