import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import type { Bars, Group, Run, Stage } from "../data";
import { count } from "../format";
import { Details } from "../parts/Details";
import { Card, Facts, Notes, Notice } from "../parts/pieces";
import { type Column, Table } from "../parts/Table";
import { hasLaunch, ofLaunch, rowsOf } from "../selection";
import { numberIn, type Props, split } from "../state";
import { BarCard } from "./BarCard";
import { LaunchTable } from "./LaunchTable";
import { Findings, Summary } from "./Summary";

const STAGE_COLUMNS: Column<Stage>[] = [
  { title: "Stage", width: 340, name: (stage) => stage.name },
  { title: "Ops", width: 80, right: true, cell: (stage) => count(stage.ops), value: (stage) => stage.ops },
  { title: "Change", cell: (stage) => stage.change },
];

/** The bar or the finding that a filter such as `type:Conv` or `finding:0` names. */
function filterOf(run: Run, text: string): Group | undefined {
  const [by, name] = split(text);
  const finding = run.findings[numberIn(text, "finding")];
  if (finding) return { ...finding, name: finding.text };
  return run.bars.find((bars) => bars.by === by)?.rows.find((row) => row.name === name);
}

function Launches(props: Props & { filter?: Group }) {
  const { run, selection, filter, get, set } = props;
  const card = useRef<HTMLDivElement>(null);
  const rows = useMemo(() => (filter ? rowsOf(run, filter.launches) : run.rows), [run, filter]);
  useLayoutEffect(() => {
    if (filter) card.current?.scrollIntoView({ block: "nearest" });
  }, [filter]);
  const isMissing =
    selection.nodes.length + (selection.launches?.size ?? 0) > 0 &&
    !rows.some((row) => hasLaunch(selection, row));
  const isHidden = isMissing && selection.rows.length > 0;
  const title = (
    <>
      {run.is_log ? "Operations" : "Launches"}
      {filter && (
        <button type="button" class="chip" title="Show all" onClick={() => set({ filter: "" })}>
          {filter.name} ×
        </button>
      )}
    </>
  );
  return (
    <div ref={card}>
      <Card title={title}>
        {get("filter") && !filter && <Notice>{`There is no ${get("filter")} to filter by.`}</Notice>}
        {isMissing && (
          <Notice>
            {isHidden ? "The filter hides the selection." : "The selection is in no launch that ran."}
          </Notice>
        )}
        <LaunchTable {...props} rows={rows} />
      </Card>
    </div>
  );
}

export function Overview(props: Props) {
  const { run, get, set, select } = props;
  const filter = useMemo(() => filterOf(run, get("filter")), [run, get("filter")]);
  const chooseBar = ({ by }: Bars, row: Group) => {
    const id = `${by}:${row.name}`;
    if (row === filter) set({ filter: "" });
    else if (by === "layer") select({ at: id }, { filter: id });
    else set({ filter: id });
  };
  const chooseFinding = (index: number) => {
    const [first] = rowsOf(run, run.findings[index].launches.slice(0, 1));
    select(first ? ofLaunch(first) : {}, { filter: `finding:${index}` });
  };
  const barCard = (bars: Bars) => (
    <BarCard
      key={bars.by}
      bars={bars}
      total={run.total_ms}
      current={bars.rows.find((row) => row === filter)}
      choose={(row) => chooseBar(bars, row)}
    />
  );
  return (
    <>
      <div class="sheet">
        <Summary run={run} />
        {run.bars.filter((bars) => bars.by === "layer").map(barCard)}
        <Findings run={run} current={numberIn(get("filter"), "finding")} choose={chooseFinding} />
        <div class="pair">{run.bars.filter((bars) => bars.by !== "layer").map(barCard)}</div>
        {run.rows.length > 0 && <Launches {...props} filter={filter} />}
        {!run.rows.length && run.stages.length > 0 && (
          <Card title="Stages">
            <Table
              label="Stages"
              columns={STAGE_COLUMNS}
              rows={run.stages.filter((stage) => stage.kind !== "python")}
              isChosen={(stage) => stage.name === get("stage")}
              choose={(stage) => set({ view: "lineage", stage: stage.name })}
              isMain
            />
          </Card>
        )}
        <Notes title="Left out of this page" notes={run.left_out} />
        <Notes title="Notes" notes={run.notes} />
        <Card title="Setup">
          <Facts pairs={run.facts} />
        </Card>
      </div>
      <Details {...props} />
    </>
  );
}
