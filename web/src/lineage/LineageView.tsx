import { useMemo, useState } from "preact/hooks";
import { type Histories, usePart } from "../data";
import { count, ms, share, some } from "../format";
import { type Props, split, useKeys } from "../state";
import { stageNamed } from "./links";
import { Pane } from "./Pane";

export function LineageView(props: Props) {
  const { run, state, chosen, update } = props;
  const [onlyChosen, setOnlyChosen] = useState(false);
  const [node] = chosen;
  const history = usePart<Histories>(run.histories)?.[node];
  const [source, asm] = ["source", "asm"].map((kind) =>
    run.stages.find((each) => each.kind === kind && each.part !== null),
  );
  const middle = useMemo(
    () => run.stages.filter((each) => each.kind !== "source" && each.kind !== "asm"),
    [run],
  );
  const [kind, line] = split(state.at);
  const clicked = /^\d+$/.test(line) ? stageNamed(run, kind) : undefined;
  const place = clicked && { stage: clicked, line: Number(line) };
  const stage =
    [state.stage, kind, "graph"].flatMap((name) => middle.find((each) => each.name === name) ?? [])[0] ??
    middle.at(-1);

  const touched = new Map(history);
  const steps = history ? middle.filter((each) => touched.has(each.name)) : middle;
  const position = middle.indexOf(stage);
  const [before, after] = [
    steps.findLast((each) => middle.indexOf(each) < position),
    steps.find((each) => middle.indexOf(each) > position),
  ];
  const step = (to?: { name: string }) => () =>
    to && update({ stage: to.name, diff: true, at: clicked === stage ? "" : state.at });
  const hasChanges = stage && stage.kind !== "summary";
  useKeys({ "[": step(before), "]": step(after), d: () => update({ diff: !state.diff }) });
  const nodes = node === undefined ? null : run.nodes;
  const shared = { ...props, place, onlyChosen };
  return (
    <div class="column">
      <div class="toolbar">
        <span class="cut grow" title={state.nodes.join("\n")}>
          {nodes ? (
            <>
              <b>{nodes.types[node]}</b> {some(state.nodes, 3)}
              {chosen.size === 1 && nodes.ms[node] > 0 && (
                <span class="dim">{` · ${ms(nodes.ms[node])} ms, ${share(nodes.ms[node], run.total_ms)}${nodes.group[node] > 1 ? " with its fused nodes" : ""}`}</span>
              )}
            </>
          ) : (
            <span class="dim">
              {place
                ? "That line leads to no node."
                : "Click a line to see what it came from and what it became."}
            </span>
          )}
        </span>
        <label>
          <input type="checkbox" checked={onlyChosen} onChange={() => setOnlyChosen(!onlyChosen)} /> Only the
          selection
        </label>
        {hasChanges && (
          <label>
            <input type="checkbox" checked={state.diff} onChange={() => update({ diff: !state.diff })} /> What
            the stage changed
          </label>
        )}
      </div>
      <div class="panes">
        {source && (
          <Pane {...shared} stage={source}>
            <h2>Source</h2>
          </Pane>
        )}
        {stage && (
          <div class="middle">
            <div class="stepper">
              <span class="switch">
                <button type="button" aria-label="The pass before" disabled={!before} onClick={step(before)}>
                  ‹
                </button>
                <button type="button" aria-label="The next pass" disabled={!after} onClick={step(after)}>
                  ›
                </button>
              </span>
              <select
                aria-label="Stage"
                value={stage.name}
                onChange={(event) => update({ stage: event.currentTarget.value })}
              >
                {middle.map((each) => (
                  <option key={each.name} value={each.name}>
                    {`${touched.has(each.name) ? "● " : ""}${each.name}${each.part === null ? " (left out)" : ""}`}
                  </option>
                ))}
              </select>
            </div>
            <Pane {...shared} stage={stage} withChanges={state.diff && hasChanges}>
              <span class="cut what" title={touched.get(stage.name) ?? stage.change}>
                {touched.has(stage.name)
                  ? `${steps.indexOf(stage) + 1} of ${count(steps.length)}: ${touched.get(stage.name)}`
                  : history
                    ? steps.length
                      ? `‹ › step through the ${count(steps.length)} that changed it`
                      : "No pass changed it"
                    : stage.change}
              </span>
            </Pane>
          </div>
        )}
        {asm && (
          <Pane {...shared} stage={asm}>
            <h2>Instructions</h2>
          </Pane>
        )}
      </div>
      {run.left_out.length > 0 && <p class="footnote">{run.left_out.join(" ")}</p>}
    </div>
  );
}
