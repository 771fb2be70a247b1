import type { Change, Changes, Run, Side } from "./data";
import { ms, plural, sentence } from "./format";
import { Card, Notes } from "./parts/pieces";
import { type Column, Table } from "./parts/Table";
import type { Props } from "./state";

const MARKS: Record<string, string> = {
  slower: "▲",
  faster: "▼",
  added: "+",
  removed: "−",
  same: "=",
  inconclusive: "?",
};
const WIDTH = 150;
/** The axis runs from a quarter to four times, and what lies beyond touches its end. */
const place = (ratio: number) => 5 + ((WIDTH - 10) * (Math.max(-2, Math.min(2, Math.log2(ratio))) + 2)) / 4;
const times = (ratio: number) => (ratio > 999 ? "∞" : ratio.toFixed(2));
const lost = (row: Change) => row.b_ms - row.a_ms;

function Interval({ row }: { row: Change }) {
  if (row.ratio === null) return null;
  return (
    <svg
      width={WIDTH}
      height={16}
      class="interval"
      data-verdict={row.verdict}
      role="img"
      aria-label={`${times(row.ratio)} times`}
    >
      <line class="axis" x1={WIDTH / 2} x2={WIDTH / 2} y1={0} y2={16} />
      {row.interval && <line x1={place(row.interval[0])} x2={place(row.interval[1])} y1={8} y2={8} />}
      <circle cx={place(row.ratio)} cy={8} r={3.5} />
    </svg>
  );
}

const COLUMNS: Column<Change>[] = [
  {
    title: "Lost ms",
    width: 76,
    right: true,
    cell: (row) => `${lost(row) < 0 ? "−" : "+"}${ms(Math.abs(lost(row)))}`,
    value: lost,
  },
  {
    title: "A ms",
    width: 66,
    right: true,
    cell: (row) => (row.verdict === "added" ? "" : ms(row.a_ms)),
    value: (row) => row.a_ms,
  },
  {
    title: "B ms",
    width: 66,
    right: true,
    cell: (row) => (row.verdict === "removed" ? "" : ms(row.b_ms)),
    value: (row) => row.b_ms,
  },
  {
    title: "Ratio",
    width: 62,
    right: true,
    cell: (row) => (row.ratio === null ? "" : `${times(row.ratio)}×`),
    value: (row) => row.ratio ?? 0,
  },
  { title: "Interval, from ¼× to 4×", width: WIDTH + 16, cell: (row) => <Interval row={row} /> },
  {
    title: "Verdict",
    width: 116,
    cell: (row) => (
      <span class="verdict" data-verdict={row.verdict}>{`${MARKS[row.verdict]} ${row.verdict}`}</span>
    ),
    value: (row) => row.verdict,
  },
  { title: "What", cell: (row) => row.name + (row.pooled ? " (pooled)" : ""), value: (row) => row.name },
  { title: "Cause", cell: (row) => row.causes.join("; ") || (row.why ?? "") },
];

function Kernel({ label, side, run, open }: { label: string; side: Side; run: Run; open: () => void }) {
  const { loop } = side;
  const hottest = Math.max(...(loop?.rows.map(([time]) => time) ?? []));
  const width = loop?.scalar ? ", scalar" : loop?.vector_bits ? `, ${loop.vector_bits} bits wide` : "";
  return (
    <div class="kernel">
      <h3>
        <span class="cut">{`${label}: ${run.title}, as sampled`}</span>
        {side.launches.length > 0 && (
          <button type="button" class="link" onClick={open}>
            {`Lineage of ${label}`}
          </button>
        )}
      </h3>
      {side.launches.map((launch) => (
        <p key={`${launch.name}${launch.ms}`} class="cut" title={launch.name}>
          <strong>{ms(launch.ms)} ms</strong> <code>{launch.kernel}</code>{" "}
          <span class="dim">{launch.name}</span>
        </p>
      ))}
      {!side.launches.length && <p class="dim">No launch runs it.</p>}
      {loop && (
        <>
          <p class="dim">
            {`Hot loop: ${plural(loop.count, "instruction")}${width}, ${plural(loop.samples, "sample")}`}
            {loop.count > loop.rows.length && `; the ${loop.rows.length} around the hottest`}
          </p>
          <pre>
            {loop.rows.map(([time, text], index) => (
              <div key={index}>
                <span class="heat" style={{ "--part": time / hottest }}>
                  {time ? ms(time) : ""}
                </span>
                {text}
              </div>
            ))}
          </pre>
        </>
      )}
    </div>
  );
}

export function ChangesView({ state, update, changes, runs }: Props & { changes: Changes; runs: Run[] }) {
  const { rows } = changes;
  const stated = state.at.startsWith("change:") ? rows[Number(state.at.slice("change:".length))] : undefined;
  const named = rows.find((row) => row.sides.some((side) => side.nodes.includes(state.nodes[0])));
  const row = stated ?? named ?? rows[0];
  const choose = (each: Change) => {
    const nodes = new Set([...each.sides[state.side].nodes, ...each.sides[1 - state.side].nodes]);
    update({ at: `change:${rows.indexOf(each)}`, nodes: [...nodes] });
  };
  return (
    <div class="column">
      <div class="sheet">
        <h1>{changes.headline}</h1>
        <ul class="summary">
          {changes.summary.map((line) => (
            <li key={line}>{line}</li>
          ))}
        </ul>
        {rows.length > 0 && (
          <Card
            title={
              <>
                Changes, by time lost{" "}
                <span class="dim">{`ratios are B over A, of the ${changes.ratio_of}`}</span>
              </>
            }
          >
            <Table
              label="Changes"
              columns={COLUMNS}
              rows={rows}
              isChosen={(each) => each === row}
              choose={choose}
              follows
            />
          </Card>
        )}
        <Notes title="Notes" notes={changes.notes} />
        <Notes title="Left out of this page" notes={changes.left_out} />
      </div>
      {row && (
        <section class="dock" aria-label="Selection">
          <h2>
            {row.name}{" "}
            <span class="verdict" data-verdict={row.verdict}>
              {row.verdict}
            </span>{" "}
            {row.interval && (
              <span class="dim">{`${times(row.interval[0])}× to ${times(row.interval[1])}×`}</span>
            )}
          </h2>
          <p>{[...row.causes, row.why].flatMap((text) => (text ? sentence(text) : [])).join(" · ")}</p>
          {row.sides.some((side) => side.launches.length) && (
            <div class="pair">
              {row.sides.map((side, index) => (
                <Kernel
                  key={"AB"[index]}
                  label={"AB"[index]}
                  side={side}
                  run={runs[index]}
                  open={() => update({ view: "lineage", side: index, nodes: side.nodes, at: "", stage: "" })}
                />
              ))}
            </div>
          )}
        </section>
      )}
    </div>
  );
}
