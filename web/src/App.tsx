import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { useAddress } from "./address";
import { AccuracyView } from "./changes/AccuracyView";
import { ChangesView } from "./changes/ChangesView";
import { RooflineView } from "./charts/RooflineView";
import { ScopesView } from "./charts/ScopesView";
import { TimelineView } from "./charts/TimelineView";
import type { Page, Report, Run, RunsPage, Tuning, View } from "./data";
import { GraphView } from "./graph/GraphView";
import { Header } from "./Header";
import { useKeys } from "./keys";
import { LineageView } from "./lineage/LineageView";
import { listingOf } from "./lineage/links";
import { rowsOf } from "./lineage/rows";
import { MemoryView } from "./memory/MemoryView";
import { Overview } from "./overview/Overview";
import { Alarms, Notice } from "./parts/pieces";
import { Search } from "./parts/Search";
import { namesOf, nodesNamed, onOtherSide, readSelection } from "./selection";
import { type Props, SettingsContext, settingsOf, type Words, writeChoice } from "./state";
import { TuningView } from "./Tuning";
import { load } from "./unpack";
import { WorkloadsView } from "./Workloads";

const VIEWS_OF_A_RUN: Partial<Record<View, (props: Props) => preact.JSX.Element | null>> = {
  overview: Overview,
  graph: GraphView,
  lineage: LineageView,
  memory: MemoryView,
  scopes: ScopesView,
  timeline: TimelineView,
  roofline: RooflineView,
};
/** These settings name things of one run, and mean nothing in another. */
const OF_ONE_RUN: Words = { stage: "", filter: "", open: "", shut: "", zoom: "", lines: "", span: "" };
const PRELOAD_AFTER_MS = 300;

/** While the user reads the first view, the parts that the others start with are unpacked. */
function usePreloading(run: Run): void {
  useEffect(() => {
    const first = run.stages.filter((stage) => ["python", "source", "graph", "asm"].includes(stage.name));
    const parts = [run.histories, run.code, run.graphs[0]?.part, run.memory, run.timeline];
    const timer = setTimeout(async () => {
      for (const stage of first) {
        const listing = await listingOf(stage);
        if (listing) await rowsOf(run, listing, false);
      }
      for (const part of parts) if (typeof part === "number") await load(part);
    }, PRELOAD_AFTER_MS);
    return () => clearTimeout(timer);
  }, [run]);
}

function viewsOf(report: Report, run: Run, isProgram: boolean): View[] {
  const views: View[] = isProgram ? ["workloads"] : [];
  if (report.changes) views.push("changes");
  if (report.changes?.has_accuracy) views.push("accuracy");
  return [...views, ...run.views];
}

function RunsApp({ page }: { page: RunsPage }) {
  const [address, edit] = useAddress();
  const settings = useMemo(() => settingsOf(address, edit), [address]);
  const { get, set } = settings;
  const program = "program" in page ? page.program : null;
  const workload = program?.workloads.find(({ id }) => id === get("workload")) ?? program?.workloads[0];
  const report = workload ?? (page as Report);
  const side = Math.min(Number(get("side") === "B"), report.runs.length - 1);
  const run = report.runs[side];
  const views = viewsOf(report, run, program !== null);
  const view = views.find((each) => each === get("view")) ?? views[0];
  const selected = JSON.stringify(["at", "of", "node", "nodes"].map((key) => address.getAll(key)));
  const selection = useMemo(() => readSelection(report, side, address), [run, selected]);
  const select: Props["select"] = (choice, words = {}, isStep = false) => {
    const toSide = "side" in words ? Number(words.side === "B") : side;
    const reset = toSide === side ? {} : OF_ONE_RUN;
    edit((next) => writeChoice(next, report.runs[toSide], choice, { view, ...reset, ...words }), isStep);
  };
  const props: Props = { ...settings, report, run, side, selection, select };
  usePreloading(run);
  useLayoutEffect(() => {
    // A link that names no side may name nodes that only B has.
    const has = (each?: Run) => each && nodesNamed(each, address.getAll("node")).length > 0;
    if (!get("side") && !has(run) && has(report.runs[1])) set({ side: "B" }, true);
  }, [selection]);

  // A selection that another run lacks stays out of the address, so that this is said only once.
  const [lost, setLost] = useState<{ text: string; run: Run }>();
  const showSide = (other: number) => {
    if (other === side) return;
    const choice = onOtherSide(report, side, selection);
    const text = `Side ${"AB"[other]} has nothing that is known to match the selection.`;
    setLost(choice || selection.isEmpty ? undefined : { text, run: report.runs[other] });
    select(choice ?? {}, { side: other ? "B" : "" });
  };
  const showWorkload = (id: string, toView = view) => {
    const other = program?.workloads.find((each) => each.id === id)?.runs ?? [];
    const to = other[Math.min(side, other.length - 1)];
    const nodes = nodesNamed(to, namesOf(run, selection.nodes));
    const text = "This workload has none of the nodes that were selected.";
    setLost(nodes.length || selection.isEmpty ? undefined : { text, run: to });
    edit((next) => writeChoice(next, to, { nodes }, { ...OF_ONE_RUN, workload: id, view: toView }));
  };
  useKeys({
    ...Object.fromEntries(views.map((each, index) => [String(index + 1), () => set({ view: each })])),
    s: () => report.changes && showSide(1 - side),
  });

  const ViewOfRun = VIEWS_OF_A_RUN[view];
  const ownAlarms = ViewOfRun ? run.alarms : view === "workloads" ? [] : (report.changes?.alarms ?? []);
  const problems = [
    get("view") && get("view") !== view && `There is no view ${get("view")} here, so this is ${view}.`,
    get("workload") && get("workload") !== workload?.id && `This page has no workload ${get("workload")}.`,
    // A row of Changes has both sides, and one that only the other side runs is no surprise there.
    (ViewOfRun || !selection.subject) && selection.problem,
    lost?.run === run && selection.isEmpty && lost.text,
  ];
  return (
    <SettingsContext.Provider value={settings}>
      <Header views={views} view={view} title={ViewOfRun ? run.title : ""} clear={() => select({})}>
        {program && view !== "workloads" && (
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
        {report.changes && ViewOfRun && (
          <span class="switch">
            {["A", "B"].map((label, index) => (
              <button key={label} type="button" aria-pressed={index === side} onClick={() => showSide(index)}>
                {label}
              </button>
            ))}
          </span>
        )}
        <Search {...props} view={view} />
      </Header>
      <Alarms texts={[...(program?.alarms ?? []), ...ownAlarms]} />
      {problems.map((text) => text && <Notice key={text}>{text}</Notice>)}
      <main key={`${workload?.id}${view}${!ViewOfRun || side}`} data-view={view}>
        {view === "workloads" && program && (
          <WorkloadsView
            program={program}
            shown={workload?.id ?? ""}
            choose={(id) => {
              const chosen = program.workloads.find((each) => each.id === id);
              showWorkload(id, chosen?.changes ? "changes" : "overview");
            }}
          />
        )}
        {view === "changes" && report.changes && <ChangesView {...props} changes={report.changes} />}
        {view === "accuracy" && report.changes && <AccuracyView {...props} changes={report.changes} />}
        {ViewOfRun && <ViewOfRun {...props} />}
      </main>
    </SettingsContext.Provider>
  );
}

function TuningApp({ tuning }: { tuning: Tuning }) {
  const [address, edit] = useAddress();
  const settings = useMemo(() => settingsOf(address, edit), [address]);
  return (
    <SettingsContext.Provider value={settings}>
      <Header views={["tuning"]} view="tuning" title="" clear={() => settings.set({ at: "" })} />
      <Alarms texts={tuning.alarms} />
      <main data-view="tuning">
        <TuningView tuning={tuning} />
      </main>
    </SettingsContext.Provider>
  );
}

export function App({ page }: { page: Page }) {
  return "tuning" in page ? <TuningApp tuning={page.tuning} /> : <RunsApp page={page} />;
}
