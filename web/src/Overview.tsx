import { useMemo, useState } from "preact/hooks";
import type { Bars, Launch, Run, Stage } from "./data";
import { count, ms, sentence, share } from "./format";
import { Details } from "./parts/Details";
import { Bar, Card, Facts, Figure, Message, Notes } from "./parts/pieces";
import { SummaryTable } from "./parts/SummaryTable";
import { type Column, Table } from "./parts/Table";
import type { Props } from "./state";

interface Filter {
  name: string;
  launches: string[];
}

const BASES = {
  exact: "the compiler or the runtime said so",
  inferred: "from the structure of the program",
  guessed: "from names",
  "no node": "in launches that lead to no node",
  unattributed: "outside any launch",
};

function Attribution({ run }: { run: Run }) {
  const known = Object.values(run.basis_ms).reduce(
    (sum, each) => sum + each,
    run.unattributed_ms + run.elsewhere_ms,
  );
  const times = { ...run.basis_ms, "no node": run.total_ms - known, unattributed: run.unattributed_ms };
  const parts = Object.entries(times).filter(([, time]) => time >= 0.0005 * run.total_ms) as [
    keyof typeof BASES,
    number,
  ][];
  return (
    <div class="attribution">
      <div class="stack">
        {parts.map(([basis, time]) => (
          <span key={basis} data-basis={basis} style={{ flexGrow: time / run.total_ms }} />
        ))}
      </div>
      <p class="legend">
        {parts.map(([basis, time]) => (
          <span key={basis}>
            <i data-basis={basis} />
            <b>
              {share(time, run.total_ms)} {basis}
            </b>{" "}
            <span class="dim">{BASES[basis]}</span>
          </span>
        ))}
      </p>
    </div>
  );
}

function BarCard({
  bars,
  total,
  filter,
  narrow,
}: {
  bars: Bars;
  total: number;
  filter?: Filter;
  narrow: (to?: Filter) => void;
}) {
  return (
    <Card title={`Time by ${bars.title}`}>
      {bars.rows.map((row) => (
        <button
          key={row.name}
          type="button"
          class="bar-row"
          aria-pressed={filter === row}
          onClick={() => narrow(filter === row ? undefined : row)}
        >
          <span class="cut" title={row.name}>
            {row.name}
          </span>
          <Bar part={row.ms / (bars.rows[0].ms || 1)} />
          <span class="right">{ms(row.ms)} ms</span>
          <span class="right dim">{share(row.ms, total)}</span>
        </button>
      ))}
      {bars.others > 0 && (
        <p class="dim">
          and {count(bars.others)} more, with {share(bars.others_ms, total)}
        </p>
      )}
    </Card>
  );
}

function launchColumns(run: Run): Column<Launch>[] {
  const rate = (title: string, key: "gflop_s" | "gb_s") =>
    run.rows.some((row) => row[key]) && {
      title,
      width: 76,
      right: true,
      cell: (row: Launch) => row[key]?.toFixed(1),
      value: (row: Launch) => row[key] ?? 0,
    };
  const columns: (Column<Launch> | false)[] = [
    { title: "ms", width: 72, right: true, cell: (row) => ms(row.ms), value: (row) => row.ms },
    { title: "Share", width: 60, right: true, cell: (row) => share(row.ms, run.total_ms) },
    { title: "", width: 70, cell: (row) => <Bar part={row.ms / (run.rows[0].ms || 1)} /> },
    { title: "Name", cell: (row) => row.name, value: (row) => row.name },
    {
      title: "Kernel",
      width: Math.min(300, 24 + 7.5 * Math.max(6, ...run.rows.map((row) => row.kernel?.length ?? 0))),
      cell: (row) => row.kernel ?? "",
      value: (row) => row.kernel ?? "",
    },
    run.rows.some((row) => row.calls !== 1) && {
      title: "Calls",
      width: 64,
      right: true,
      cell: (row) => String(+row.calls.toFixed(1)),
      value: (row) => row.calls,
    },
    rate("GFLOP/s", "gflop_s"),
    rate("GB/s", "gb_s"),
    run.rows.some((row) => row.limit_ms) && {
      title: "Of limit",
      width: 112,
      right: true,
      cell: (row) => (row.limit_ms ? `${share(row.limit_ms, row.ms)} ${row.bound}` : ""),
      value: (row) => (row.limit_ms ?? 0) / (row.ms || 1),
    },
    !run.is_log && {
      title: "Basis",
      width: 76,
      cell: (row) => row.basis ?? "no node",
      value: (row) => row.basis ?? "",
    },
  ];
  return columns.filter((column) => column !== false);
}

const STAGE_COLUMNS: Column<Stage>[] = [
  { title: "Stage", width: 340, cell: (stage) => stage.name },
  { title: "Ops", width: 80, right: true, cell: (stage) => count(stage.ops), value: (stage) => stage.ops },
  { title: "Change", cell: (stage) => stage.change },
];

function Headline({ run }: { run: Run }) {
  const noun = run.is_log ? "operations" : "launches";
  if (!run.total_ms) {
    return (
      <div class="figures">
        <Figure value={count(run.nodes?.names.length ?? 0)} label="nodes" />
        <Figure value={count(run.stages.length)} label="stages" />
        <Figure value="No times" label="these files have no profile" />
      </div>
    );
  }
  const ofTimeline = run.device ? `of ${run.device.timeline} time` : "";
  return (
    <>
      <div class="figures">
        <Figure
          value={`${ms(run.latency_ms ?? run.total_ms)} ms`}
          label={run.latency_ms === null ? `${ofTimeline} in all`.trim() : "per inference"}
        />
        {run.latency_ms !== null && (
          <Figure
            value={`${ms(run.total_ms)} ms`}
            label={`${ofTimeline || `profiled, less the profiler's ${ms(run.profiler_ms)} ms`}; shares are of this`}
          />
        )}
        {!run.is_log && <Figure value={share(run.attributed_ms, run.total_ms)} label="reaches a node" />}
        <Figure
          value={count(run.rows.length)}
          label={run.nodes ? `${noun}, for ${count(run.nodes.names.length)} nodes` : noun}
        />
      </div>
      {!run.is_log && <Attribution run={run} />}
    </>
  );
}

export function Overview(props: Props) {
  const { run, state, update } = props;
  const [filter, narrow] = useState<Filter>();
  const columns = useMemo(() => launchColumns(run), [run]);
  const rows = useMemo(() => {
    const ids = new Set(filter?.launches);
    return filter ? run.rows.filter((row) => ids.has(row.id)) : run.rows;
  }, [run, filter]);
  const choose = (row?: Launch) => row && update({ nodes: row.nodes, at: row.id });
  const isChosen = (row: Launch) =>
    state.at.startsWith("launch:") ? row.id === state.at : row.nodes.includes(state.nodes[0]);
  return (
    <>
      <div class="sheet">
        {run.ranks && (
          <>
            <h1>{run.ranks.headline}</h1>
            <SummaryTable
              columns={run.ranks.columns}
              rows={run.ranks.rows}
              current={`rank${run.ranks.shown}`}
            />
          </>
        )}
        <h1>{run.ranks ? `Rank ${run.ranks.shown}: ${run.title}` : run.title}</h1>
        {run.device && (
          <p>
            <strong>{run.device.headline}</strong> {run.device.sentences.join(" ")}
          </p>
        )}
        <Headline run={run} />
        {run.device && run.device.gaps.length > 0 && (
          <Card title="What the host did while the GPU was idle">
            <Facts pairs={run.device.gaps} />
          </Card>
        )}
        {run.findings.length > 0 && (
          <Card title="Worth a look">
            {run.findings.map((finding) => (
              <button
                key={finding.text}
                type="button"
                class="finding"
                onClick={() => {
                  narrow({ name: finding.text, launches: finding.launches });
                  choose(run.rows.find((row) => row.id === finding.launches[0]));
                }}
              >
                <strong>{share(finding.ms, run.total_ms)}</strong>
                <span>
                  {sentence(finding.text)}
                  <span class="dim block">
                    <Message text={finding.evidence} />
                  </span>
                  <span class="block">{finding.advice}</span>
                </span>
              </button>
            ))}
          </Card>
        )}
        <div class="pair">
          {run.bars.map((bars) => (
            <BarCard key={bars.title} bars={bars} total={run.total_ms} filter={filter} narrow={narrow} />
          ))}
        </div>
        {run.rows.length > 0 ? (
          <Card
            title={
              <>
                {run.is_log ? "Operations" : "Launches"}
                {filter && (
                  <button type="button" class="chip" title="Show all" onClick={() => narrow(undefined)}>
                    {filter.name} ×
                  </button>
                )}
              </>
            }
          >
            <Table
              label="Launches"
              columns={columns}
              rows={rows}
              isChosen={isChosen}
              choose={choose}
              follows
            />
          </Card>
        ) : (
          run.stages.length > 0 && (
            <Card title="Stages">
              <Table
                label="Stages"
                columns={STAGE_COLUMNS}
                rows={run.stages}
                isChosen={() => false}
                choose={(stage) => update({ view: "lineage", stage: stage.name })}
              />
            </Card>
          )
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
