import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { ChangesView } from "./Changes";
import { load, type Page, type Report } from "./data";
import { sentence } from "./format";
import { GraphView } from "./graph/GraphView";
import { LineageView } from "./lineage/LineageView";
import { MemoryView } from "./Memory";
import { Overview } from "./Overview";
import { Search } from "./parts/Search";
import { type Props, useKeys, usePageState, viewsOf } from "./state";
import { WorkloadsView } from "./Workloads";

const KEYS = [
  ["1 to 6", "Switch the view"],
  ["/", "Find a node"],
  ["↑ ↓, Enter", "Move through a table, a listing or the graph; open a scope"],
  ["[ ]", "The pass before and after, of those that changed the selection"],
  ["d", "Show or hide what a pass changed"],
  ["+ − 0, Shift and arrows", "Zoom, fit and pan the graph"],
  ["s", "The other side of a comparison"],
  ["t", "Light or dark"],
  ["Esc", "Select nothing"],
];

function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

export function App({ page }: { page: Page }) {
  const [stated, update] = usePageState();
  const program = "program" in page ? page.program : null;
  const workload = program?.workloads.find(({ id }) => id === stated.workload) ?? program?.workloads[0];
  const report = workload ?? (page as Report);
  const side = Math.min(stated.side, report.runs.length - 1);
  const run = report.runs[side];
  const views = viewsOf(report, run, program !== null);
  const state = { ...stated, side, view: views.includes(stated.view) ? stated.view : views[0] };
  const places = useMemo(() => new Map(run.nodes?.names.map((name, place) => [name, place])), [run]);
  const chosen = useMemo(
    () => new Set(state.nodes.flatMap((name) => places.get(name) ?? [])),
    [state.nodes, places],
  );
  const props: Props = { run, state, chosen, update };
  useEffect(() => {
    // While the user reads the first view, the parts that the others start with are unpacked.
    const first = run.stages.filter((stage) => ["source", "graph", "asm"].includes(stage.name));
    const parts = [run.histories, run.graphs[0]?.part, run.memory, ...first.map((stage) => stage.part)];
    const timer = setTimeout(async () => {
      for (const part of parts) if (typeof part === "number") await load(part);
    }, 300);
    return () => clearTimeout(timer);
  }, [run]);
  const [isHelping, setHelping] = useState(false);
  const search = useRef<HTMLInputElement>(null);
  const showSide = (other: number) => update({ side: other, at: "", stage: "" });
  useKeys({
    ...Object.fromEntries(views.map((view, index) => [String(index + 1), () => update({ view })])),
    "/": () => search.current?.focus(),
    "?": () => setHelping(!isHelping),
    s: () => report.changes && showSide(1 - side),
    t: switchTheme,
    Escape: () => (isHelping ? setHelping(false) : update({ nodes: [], at: "" })),
  });
  const isOfOneRun = state.view !== "changes" && state.view !== "workloads";
  const hasSides = report.changes && isOfOneRun;
  const ownAlarms = state.view === "changes" ? report.changes?.alarms : isOfOneRun ? run.alarms : [];
  const showWorkload = (id: string, view = state.view) => update({ workload: id, view, at: "", stage: "" });
  return (
    <>
      <header>
        <span class="brand">opblame</span>
        <nav aria-label="Views">
          {views.map((view) => (
            <button
              key={view}
              type="button"
              aria-current={view === state.view}
              onClick={() => update({ view })}
            >
              {sentence(view)}
            </button>
          ))}
        </nav>
        {program && state.view !== "workloads" && (
          <select
            aria-label="Workload"
            value={workload?.id}
            onChange={(event) => showWorkload(event.currentTarget.value)}
          >
            {program.workloads.map(({ id }) => (
              <option key={id}>{id}</option>
            ))}
          </select>
        )}
        {hasSides && (
          <span class="switch">
            {["A", "B"].map((label, index) => (
              <button key={label} type="button" aria-pressed={index === side} onClick={() => showSide(index)}>
                {label}
              </button>
            ))}
          </span>
        )}
        <span class="subject" title={run.title}>
          {isOfOneRun && run.title}
        </span>
        {run.nodes && <Search {...props} nodes={run.nodes} input={search} />}
        <button
          type="button"
          class="icon"
          aria-label="Light or dark"
          title="Light or dark"
          onClick={switchTheme}
        >
          ◐
        </button>
        <button
          type="button"
          class="icon"
          aria-label="Keys"
          title="Keys"
          onClick={() => setHelping(!isHelping)}
        >
          ?
        </button>
      </header>
      {isHelping && (
        <dl class="help facts">
          {KEYS.flatMap(([key, text]) => [<dt key={key}>{key}</dt>, <dd key={text}>{text}</dd>])}
        </dl>
      )}
      {[...(program?.alarms ?? []), ...(ownAlarms ?? [])].map((text) => (
        <p key={text} class="alarm" role="alert">
          {text}
        </p>
      ))}
      <main key={`${workload?.id}${state.view}${state.view === "changes" || side}`} data-view={state.view}>
        {state.view === "workloads" && program && (
          <WorkloadsView
            program={program}
            shown={workload?.id ?? ""}
            choose={(id) => {
              const chosen = program.workloads.find((each) => each.id === id);
              showWorkload(id, chosen?.changes ? "changes" : "overview");
            }}
          />
        )}
        {state.view === "changes" && report.changes && (
          <ChangesView {...props} changes={report.changes} runs={report.runs} />
        )}
        {state.view === "overview" && <Overview {...props} />}
        {state.view === "graph" && <GraphView {...props} />}
        {state.view === "lineage" && <LineageView {...props} />}
        {state.view === "memory" && <MemoryView {...props} />}
      </main>
    </>
  );
}
