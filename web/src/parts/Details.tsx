import type { ComponentChildren } from "preact";
import type { Histories, Launch, Nodes, Run, Step } from "../data";
import { ms, plural, sentence, share } from "../format";
import { layersOf, ofLaunch } from "../selection";
import { type Props, split } from "../state";
import { usePart } from "../unpack";
import { Wrapped } from "./Name";
import { Some } from "./pieces";
import { Splitter, useShare } from "./Splitter";

const FATES: Record<string, string> = {
  constant: "It was folded into a constant.",
  removed: "It was removed.",
};
const LISTED = 8;
const PANEL_SHARE = 26;

export function NodeLinks({
  nodes,
  most = LISTED,
  run,
  select,
}: { nodes: number[]; most?: number } & Pick<Props, "run" | "select">) {
  return (
    <span class="links">
      <Some
        items={nodes}
        most={most}
        draw={(node) => (
          <button key={node} type="button" class="link" onClick={() => select({ nodes: [node] })}>
            <b>{run.nodes?.types[node]}</b> <Wrapped name={run.nodes?.names[node]} />
          </button>
        )}
      />
    </span>
  );
}

/** The name and the time of a selected layer, scope or row of Changes, or undefined for anything else. */
export function groupOf({ report, run, selection }: Props, launches: Launch[]) {
  const [kind, name] = split(selection.subject);
  const summed = launches.reduce((sum, row) => sum + row.ms, 0);
  if (kind === "scope") return { kind, name, ms: run.scopes?.ms[run.scopes.names.indexOf(name)] ?? 0 };
  if (kind === "change") return { kind: "row", name: report.changes?.rows[+name].name ?? "", ms: summed };
  const layer = layersOf(run).find((each) => kind === "layer" && each.name === name);
  return layer && { kind, ...layer };
}

function Time({ run, time, children }: { run: Run; time: number; children?: ComponentChildren }) {
  return (
    <p class="time">
      <strong>{ms(time)} ms</strong>, {share(time, run.total_ms)}
      {children}
    </p>
  );
}

function PythonLine({ line }: { line?: [place: string, text: string] }) {
  if (!line) return null;
  return (
    <p>
      {line[0]}
      <code class="dim block">{line[1]}</code>
    </p>
  );
}

function NodeFacts({ run, nodes, node }: { run: Run; nodes: Nodes; node: number }) {
  return (
    <>
      <h2>{nodes.types[node]}</h2>
      <p class="name">
        <Wrapped name={nodes.names[node]} />
      </p>
      <PythonLine line={nodes.python[node]} />
      {nodes.ms[node] > 0 && (
        <Time run={run} time={nodes.ms[node]}>
          {nodes.group[node] > 1 && `, together with ${plural(nodes.group[node] - 1, "fused node")}`}
        </Time>
      )}
      {[FATES[nodes.fates[node] ?? ""], ...(nodes.remarks[node] ?? [])].map(
        (text) => text && <p key={text}>{text}</p>,
      )}
    </>
  );
}

/** What the selection is. A launch comes before its node, whose time may be another. */
function Subject({ props, launches }: { props: Props; launches: Launch[] }) {
  const { run, selection } = props;
  const group = groupOf(props, launches);
  const [node] = selection.nodes;
  if (group) {
    return (
      <>
        <h2>{sentence(group.kind)}</h2>
        <p class="name">
          <Wrapped name={group.name} />
        </p>
        <Time run={run} time={group.ms} />
        {"spread" in group && group.spread && <p>{`${group.repeats} repeats, of ${group.spread} ms each`}</p>}
        {"outliers" in group && group.outliers?.map((text) => <p key={text}>{text}.</p>)}
      </>
    );
  }
  if (selection.launches && launches.length === 1) {
    const [row] = launches;
    return (
      <>
        <h2>{run.is_log ? "Operation" : "Launch"}</h2>
        <p class="name">
          <Wrapped name={row.name} />
        </p>
        <Time run={run} time={row.ms} />
        <p class="dim">
          {[selection.subject, row.basis ?? "no node", row.kernel].filter(Boolean).join(" · ")}
        </p>
        <PythonLine line={run.nodes?.python[node]} />
      </>
    );
  }
  return run.nodes && node !== undefined ? <NodeFacts run={run} nodes={run.nodes} node={node} /> : null;
}

function History({ steps, ...props }: Props & { steps: Step[] }) {
  const keyFirst = steps.length > LISTED ? steps.toSorted((a, b) => Number(b[2]) - Number(a[2])) : steps;
  const name = props.run.nodes?.names[props.selection.nodes[0]];
  return (
    <section>
      <h3>{`${plural(steps.length, "stage")} changed ${props.selection.nodes.length > 1 ? name : "it"}`}</h3>
      <Some
        items={keyFirst}
        most={LISTED}
        draw={([stage, change, , fusedWith]) => (
          <div key={stage} class="entry">
            <button
              type="button"
              class="link"
              onClick={() => props.set({ view: "lineage", stage, diff: true })}
            >
              {stage}
            </button>
            <span class="dim block">
              {change || "fused with"} {fusedWith.length > 0 && <NodeLinks {...props} nodes={fusedWith} />}
            </span>
          </div>
        )}
      />
    </section>
  );
}

/** The panel beside a view: the selection, what the view knows of it, and its nodes, launches and passes. */
export function Details({ children, ...props }: Props & { children?: ComponentChildren }) {
  const { run, selection, get, set, select } = props;
  const panelShare = useShare("panel", PANEL_SHARE);
  const steps = usePart<Histories>(run.histories)?.[selection.nodes[0]] ?? [];
  const launches = selection.isEmpty ? [] : selection.rows;
  const hasSubject = selection.nodes.length > 0 || launches.length > 0;
  if (!children && !hasSubject) return null;
  const isOneLaunch = split(selection.subject)[0] === "launch";
  const otherNodes = selection.subject ? selection.nodes : selection.nodes.slice(1);
  const view = get("view") || "overview";
  const views = run.views.filter((each) => each !== view && each !== "scopes" && each !== "roofline");
  return (
    <>
      <Splitter name="panel" share={panelShare} side="right" />
      <aside key={selection.key} aria-label="Selection" style={{ width: `${panelShare}%` }}>
        <button type="button" class="icon close" aria-label="Select nothing" onClick={() => select({})}>
          ×
        </button>
        {hasSubject && (
          <section>
            <Subject props={props} launches={launches} />
            <p class="actions">
              {views.map((each) => (
                <button
                  key={each}
                  type="button"
                  aria-label={`Show in ${each}`}
                  onClick={() => set({ view: each })}
                >
                  {sentence(each)}
                </button>
              ))}
            </p>
          </section>
        )}
        {children && <section>{children}</section>}
        {otherNodes.length > 0 && (
          <section>
            <h3>{selection.subject ? plural(otherNodes.length, "node") : "Selected with it"}</h3>
            <NodeLinks {...props} nodes={otherNodes} />
          </section>
        )}
        {launches.length > 0 && !isOneLaunch && (
          <section>
            <h3>{plural(launches.length, run.is_log ? "operation" : "launch")}</h3>
            <Some
              items={launches}
              most={LISTED}
              draw={(row) => (
                <div key={row.launch} class="entry">
                  <strong>{ms(row.ms)} ms</strong>{" "}
                  <button type="button" class="link" onClick={() => select(ofLaunch(row))}>
                    <Wrapped name={row.name} />
                  </button>
                  <span class="dim block">
                    {[`launch:${row.launch}`, row.basis ?? "no node", row.kernel].filter(Boolean).join(" · ")}
                  </span>
                </div>
              )}
            />
          </section>
        )}
        {steps.length > 0 && <History {...props} steps={steps} />}
      </aside>
    </>
  );
}
