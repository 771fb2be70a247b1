import { useMemo } from "preact/hooks";
import type { Change, Changes } from "../data";
import { count, sentence } from "../format";
import { Card, Notes, Notice, Some } from "../parts/pieces";
import { type Column, PAGE, Table } from "../parts/Table";
import { changesOf, nodesNamed } from "../selection";
import type { Props } from "../state";
import { Dock } from "./Dock";
import { Axis, axisOf, Interval, WIDTH } from "./Interval";

const MARKS: Record<string, string> = {
  slower: "▲",
  faster: "▼",
  added: "+",
  removed: "−",
  inconclusive: "?",
  same: "=",
};

export const nameOf = (row: Change) => row.name + (row.pooled ? " (pooled)" : "");

export function figureColumns(changes: Changes): Column<Change>[] {
  return changes.titles.map((title, index) => ({
    title: sentence(title),
    width: 76,
    right: true,
    optional: index === 1 || index === 2 ? 1 : undefined,
    cell: (row) => row.figures[index][0],
    value: (row) => row.figures[index][1],
  }));
}

export const VERDICT_COLUMN: Column<Change> = {
  title: "Verdict",
  width: 112,
  cell: (row) => (
    <span class="verdict" data-verdict={row.verdict}>{`${MARKS[row.verdict]} ${row.verdict}`}</span>
  ),
  value: (row) => row.verdict,
};

function columnsOf(changes: Changes, rows: Change[]): Column<Change>[] {
  const axis = axisOf(rows.slice(0, PAGE));
  return [
    ...figureColumns(changes),
    {
      title: "Interval",
      header: <Axis axis={axis} />,
      width: WIDTH + 16,
      cell: (row) => <Interval row={row} axis={axis} />,
    },
    VERDICT_COLUMN,
    { title: "What", grow: 2.4, name: nameOf, value: (row) => row.name },
    { title: "Cause", grow: 1.4, cell: (row) => row.causes.join("; ") || (row.why ?? "") },
  ];
}

function Verdicts({ changes, get, set }: Props & { changes: Changes }) {
  const counts = new Map(Object.keys(MARKS).map((verdict) => [verdict, 0]));
  for (const row of changes.rows)
    if (!row.pooled) counts.set(row.verdict, 1 + (counts.get(row.verdict) ?? 0));
  const present = [...counts].filter(([verdict]) => changes.rows.some((row) => row.verdict === verdict));
  return (
    <span class="switch verdicts">
      <button type="button" aria-pressed={!get("verdict")} onClick={() => set({ verdict: "" })}>
        All
      </button>
      {present.map(([verdict, number]) => (
        <button
          key={verdict}
          type="button"
          aria-pressed={get("verdict") === verdict}
          onClick={() => set({ verdict })}
        >
          {number ? `${count(number)} ${verdict}` : `${verdict} pools`}
        </button>
      ))}
    </span>
  );
}

function NodeList({
  title,
  names,
  index,
  report,
  select,
}: Props & { title: string; names: string[]; index: number }) {
  if (!names.length) return null;
  const choose = (name: string) =>
    select({ nodes: nodesNamed(report.runs[index], [name]) }, { side: index ? "B" : "" });
  return (
    <li class="links">
      {title}
      <Some
        items={names}
        most={1}
        draw={(name) => (
          <button key={name} type="button" class="link" onClick={() => choose(name)}>
            {name}
          </button>
        )}
      />
    </li>
  );
}

export function ChangesView({ changes, ...props }: Props & { changes: Changes }) {
  const { report, side, selection, get, select } = props;
  const verdict = get("verdict");
  const rows = useMemo(
    () => (verdict ? changes.rows.filter((row) => row.verdict === verdict) : changes.rows),
    [changes, verdict],
  );
  const columns = useMemo(() => columnsOf(changes, rows), [rows]);
  const chosen = useMemo(() => new Set(changesOf(report, side, selection)), [selection]);
  const row = selection.isEmpty ? rows[0] : (rows.find((each) => chosen.has(each)) ?? [...chosen][0]);
  const title = (
    <>
      Changes <span class="dim grow">{`B over A; verdicts are on the ${changes.ratio_of}`}</span>
      <Verdicts {...props} changes={changes} />
    </>
  );
  return (
    <div class="column">
      <div class="sheet tight">
        <h1>{changes.headline}</h1>
        <ul class="sentences">
          {changes.summary.map((line) => (
            <li key={line}>{line}</li>
          ))}
          <NodeList {...props} title="B adds" names={changes.added_nodes} index={1} />
          <NodeList {...props} title="B lacks" names={changes.removed_nodes} index={0} />
        </ul>
        {changes.rows.length > 0 && (
          <Card title={title}>
            {!selection.isEmpty && !row && <Notice>No row has the selection.</Notice>}
            {row && !rows.includes(row) && <Notice>The filter hides the selected row.</Notice>}
            {!rows.length && <Notice>{`No row is ${verdict}.`}</Notice>}
            <Table
              label="Changes"
              columns={columns}
              rows={rows}
              isChosen={(each) => each === row || chosen.has(each)}
              choose={(each) => select({ at: `change:${changes.rows.indexOf(each)}` })}
              follows={selection.isEmpty ? "" : selection.key}
              isMain
            />
          </Card>
        )}
        <Notes title="Notes" notes={changes.notes} />
        <Notes title="Left out of this page" notes={changes.left_out} />
      </div>
      {row && <Dock {...props} row={row} />}
    </div>
  );
}
