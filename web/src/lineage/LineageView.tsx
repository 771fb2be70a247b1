import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Code, Listing, Stage } from "../data";
import { ms, share } from "../format";
import { useKeys } from "../keys";
import { groupOf } from "../parts/Details";
import { Notice } from "../parts/pieces";
import { Splitter, useShare } from "../parts/Splitter";
import { type Props, split } from "../state";
import { usePart } from "../unpack";
import { loopOf, matesOf } from "./following";
import { indexOf, nodesAt, type Place, stageNamed } from "./links";
import { Middle } from "./Middle";
import { NodeNames } from "./NodeNames";
import { Pane } from "./Pane";

/** The panes' usual shares of the room, in percent. */
const [LEFT, LEFT_WITH_PYTHON, RIGHT, PYTHON] = [30, 36, 32, 50];

function Followed({ place, listing, ...props }: Props & { place?: Place; listing?: Listing }) {
  const { run, selection } = props;
  const { nodes } = run;
  const launches = selection.launches ? selection.rows : [];
  const group =
    groupOf(props, launches) ?? (launches.length === 1 ? { kind: "launch", ...launches[0] } : undefined);
  const time = (value: number, remark = "") =>
    value > 0 && <span class="dim">{` · ${ms(value)} ms, ${share(value, run.total_ms)}${remark}`}</span>;
  if (group) {
    return (
      <>
        <b>{group.kind} </b>
        <span class="cut" title={group.name}>
          {group.name}
        </span>
        {time(group.ms)}
      </>
    );
  }
  const [node] = selection.nodes;
  if (!nodes || node === undefined) {
    const hint = place
      ? "That line leads to no node."
      : "Click a line to see what it came from and what it became.";
    return <span class="dim cut">{hint}</span>;
  }
  return (
    <>
      {place && listing?.python && <b>{listing.python.places[place.line - 1]} · </b>}
      <b>{nodes.types[node]} </b>
      <NodeNames {...props} nodes={selection.nodes} />
      {selection.nodes.length === 1 &&
        time(nodes.ms[node], nodes.group[node] > 1 ? " with its fused nodes" : "")}
    </>
  );
}

export function LineageView(props: Props) {
  const { run, selection, get, set } = props;
  const [python, source, asm] = ["python", "source", "asm"].map((kind) =>
    run.stages.find((each) => each.kind === kind && each.part !== null),
  );
  const stages = useMemo(
    () => run.stages.filter((each) => !["python", "source", "asm"].includes(each.kind)),
    [run],
  );
  const [kind, line] = split(selection.at);
  const clicked = /^\d+$/.test(line) ? stageNamed(run, kind) : undefined;
  const place = clicked && { stage: clicked, line: Number(line) };
  const listing = usePart<Listing>(clicked?.part ?? null);
  const stage: Stage | undefined =
    [get("stage"), kind, "graph"].flatMap((name) => stages.find((each) => each.name === name) ?? [])[0] ??
    stages.at(-1);
  const code = usePart<Code>(run.code);
  const mates = useMemo(() => matesOf(selection), [selection]);
  const loop = useMemo(
    () => (run.code !== null && !code ? null : loopOf(run, code, selection)),
    [selection, code],
  );
  const leftShare = useShare("left", python ? LEFT_WITH_PYTHON : LEFT);
  const rightShare = useShare("right", RIGHT);
  const pythonShare = useShare("python", PYTHON);
  useLayoutEffect(() => {
    // A link may name only the line.
    const nodes =
      place && listing && !selection.nodes.length && !selection.subject ? nodesAt(listing, place.line) : [];
    if (nodes.length) props.select({ at: selection.at, nodes }, {}, true);
  }, [selection, listing]);
  const toggle = (key: string) => () => set({ [key]: !get(key) });
  useKeys({ d: toggle("diff"), o: toggle("only") });

  const main = place?.stage ?? (selection.isEmpty ? (python ?? source) : asm) ?? source ?? stage;
  const shared = (own: Stage) => ({ ...props, place, mates, stage: own, isMain: own === main });
  const hasLeft = python || source;
  const hasRest = stage || asm;
  return (
    <div class="column">
      <div class="toolbar">
        <span class="followed">
          <Followed {...props} place={place} listing={listing} />
        </span>
        <label>
          <input type="checkbox" checked={get("only") !== ""} onChange={toggle("only")} /> Only the selection
        </label>
        {stage && stage.kind !== "summary" && (
          <label>
            <input type="checkbox" checked={get("diff") !== ""} onChange={toggle("diff")} /> What the stage
            changed
          </label>
        )}
      </div>
      {get("stage") && !stageNamed(run, get("stage")) && (
        <Notice>{`This run has no stage ${get("stage")}.`}</Notice>
      )}
      {place && listing && indexOf(listing, place.line) < 0 && (
        <Notice>{`This page has no line ${place.line} of ${place.stage.name}.`}</Notice>
      )}
      <div class="panes">
        {hasLeft && (
          <div class="left" style={hasRest ? { flex: `0 0 ${leftShare}%` } : {}}>
            {python && (
              <div class="upper" style={source ? { flex: `0 0 ${pythonShare}%` } : {}}>
                <Pane {...shared(python)}>
                  <h2>Python</h2>
                </Pane>
              </div>
            )}
            {python && source && <Splitter name="python" share={pythonShare} side="above" />}
            {source && (
              <Pane {...shared(source)}>
                <h2>Source</h2>
              </Pane>
            )}
          </div>
        )}
        {hasLeft && hasRest && <Splitter name="left" share={leftShare} side="left" />}
        {stage && <Middle {...shared(stage)} stages={stages} />}
        {stage && asm && <Splitter name="right" share={rightShare} side="right" />}
        {asm && (
          <div class="instructions" style={stage ? { flex: `0 0 ${rightShare}%` } : {}}>
            <Pane {...shared(asm)} loop={loop}>
              <h2>Instructions</h2>
            </Pane>
          </div>
        )}
      </div>
      {run.left_out.length > 0 && <p class="footnote">{run.left_out.join(" ")}</p>}
    </div>
  );
}
