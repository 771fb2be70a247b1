import type { ComponentChildren } from "preact";
import { type Histories, usePart } from "../data";
import { count, ms, plural, share } from "../format";
import type { Props, View } from "../state";

const FATES: Record<string, string> = {
  constant: "It was folded into a constant.",
  removed: "It was removed.",
};
const LISTED = 12;

export function NodeLinks({ names, update }: { names: string[]; update: Props["update"] }) {
  return (
    <span class="links">
      {names.slice(0, LISTED).map((name) => (
        <button key={name} type="button" class="link" onClick={() => update({ nodes: [name], at: "" })}>
          {name}
        </button>
      ))}
      {names.length > LISTED && <span class="dim">and {count(names.length - LISTED)} more</span>}
    </span>
  );
}

/** The panel beside a view: what the view knows of the selection, and then its node, launches and passes. */
export function Details({ run, state, chosen, update, children }: Props & { children?: ComponentChildren }) {
  const [node] = chosen;
  const history = usePart<Histories>(run.histories)?.[node] ?? [];
  const launches = run.rows.filter((row) => row.id === state.at || row.nodes.includes(state.nodes[0]));
  const nodes = node === undefined ? null : run.nodes;
  if (!children && !nodes && !launches.length) return null;
  const views: [View, unknown][] = [
    ["graph", run.graphs.length],
    ["lineage", true],
    ["memory", run.memory !== null],
  ];
  const notable = history.length > LISTED ? history.filter(([, what]) => what.startsWith("fused")) : history;
  return (
    <aside aria-label="Selection">
      <button
        type="button"
        class="icon close"
        aria-label="Select nothing"
        onClick={() => update({ nodes: [], at: "" })}
      >
        ×
      </button>
      {nodes && (
        <section>
          <h2>{nodes.types[node]}</h2>
          <p class="name">{nodes.names[node]}</p>
          {nodes.python[node] && (
            <p>
              {nodes.python[node][0]}
              <code class="dim block">{nodes.python[node][1]}</code>
            </p>
          )}
          {nodes.ms[node] > 0 && (
            <p>
              <strong>{ms(nodes.ms[node])} ms</strong>, {share(nodes.ms[node], run.total_ms)}
              {nodes.group[node] > 1 && `, together with ${plural(nodes.group[node] - 1, "fused node")}`}
            </p>
          )}
          {[FATES[nodes.fates[node] ?? ""], ...(nodes.remarks[node] ?? [])].map(
            (text) => text && <p key={text}>{text}</p>,
          )}
          <p class="actions">
            {views.map(
              ([view, isThere]) =>
                Boolean(isThere) &&
                view !== state.view && (
                  <button key={view} type="button" onClick={() => update({ view })}>
                    Show in {view}
                  </button>
                ),
            )}
          </p>
        </section>
      )}
      {children && <section>{children}</section>}
      {state.nodes.length > 1 && (
        <section>
          <h3>Selected with it</h3>
          <NodeLinks names={state.nodes.slice(1)} update={update} />
        </section>
      )}
      {launches.length > 0 && (
        <section>
          <h3>{launches.length > 1 ? "Launches" : "Launch"}</h3>
          {launches.slice(0, LISTED).map((row) => (
            <p key={row.id}>
              <strong>{ms(row.ms)} ms</strong> {row.name}
              <span class="dim block">
                {[row.id, row.basis ?? "no node", row.kernel].filter(Boolean).join(" · ")}
              </span>
            </p>
          ))}
        </section>
      )}
      {history.length > 0 && (
        <section>
          <h3>Changed by {plural(history.length, "stage")}</h3>
          {notable.slice(0, LISTED).map(([stage, what]) => (
            <p key={stage}>
              <button
                type="button"
                class="link"
                onClick={() => update({ view: "lineage", stage, diff: true })}
              >
                {stage}
              </button>
              <span class="dim block">{what}</span>
            </p>
          ))}
          {notable !== history && <p class="dim">Lineage steps through all of them.</p>}
        </section>
      )}
    </aside>
  );
}
