/** The pane of any stage between the source and the instructions, with the ways to choose that stage. */

import type { Histories, Stage, Step } from "../data";
import { count } from "../format";
import { useKeys } from "../keys";
import { split } from "../state";
import { usePart } from "../unpack";
import { NodeNames } from "./NodeNames";
import { Pane, type PaneProps } from "./Pane";

type Props = Omit<PaneProps, "children"> & { stages: Stage[] };

function Text({ text }: { text: string }) {
  return (
    <span class="cut" title={text}>
      {text}
    </span>
  );
}

function caption(props: Props, steps: Step[] | undefined) {
  const position = steps?.findIndex(([name]) => name === props.stage.name) ?? -1;
  if (!steps) return <Text text={props.stage.change} />;
  if (!steps.length) return <Text text="No pass changed it" />;
  if (position < 0) return <Text text={`‹ › step through the ${count(steps.length)} that changed it`} />;
  const [, change, , fusedWith] = steps[position];
  return (
    <>
      {`${position + 1} of ${count(steps.length)}: ${change ? "" : "fused with "}`}
      <Text text={change} />
      {fusedWith.length > 0 && <NodeNames {...props} nodes={fusedWith} />}
    </>
  );
}

export function Middle(props: Props) {
  const { run, selection, stage, stages, get, set, select } = props;
  const steps = usePart<Histories>(run.histories)?.[selection.nodes[0]];
  const touched = new Set(steps?.map(([name]) => name));
  const keySteps = steps?.filter(([, , isKey]) => isKey) ?? [];
  const position = stages.indexOf(stage);
  const opening = get("stage") ? undefined : stage;
  const around = (isWanted: (stage: Stage) => boolean) => [
    stages.slice(0, position).findLast(isWanted),
    // A view opens on the last stage, from where the way forward leads to the node's first pass.
    stages.slice(position + 1).find(isWanted) ??
      (steps && stage === opening ? stages.slice(0, position).find(isWanted) : undefined),
  ];
  const [before, after] = around((each) => !steps || touched.has(each.name));
  const [keyBefore, keyAfter] = around((each) => keySteps.some(([name]) => name === each.name));
  const show = (name: string, diff = get("diff") !== "") => {
    const isOnItsLine = split(selection.at)[0] === stage.name;
    if (isOnItsLine) select({ nodes: selection.nodes, at: selection.subject }, { stage: name, diff });
    else set({ stage: name, diff });
  };
  const step = (to?: Stage) => () => to && show(to.name, true);
  useKeys({ "[": step(before), "]": step(after), "{": step(keyBefore), "}": step(keyAfter) });
  return (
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
        <select aria-label="Stage" value={stage.name} onChange={(event) => show(event.currentTarget.value)}>
          {stages.map((each) => (
            <option key={each.name} value={each.name}>
              {`${touched.has(each.name) ? "● " : ""}${each.name}${each.part === null ? " (left out)" : ""}`}
            </option>
          ))}
        </select>
        {keySteps.length > 0 && (
          <select
            aria-label="Key passes"
            class="key-passes"
            value=""
            onChange={(event) => show(event.currentTarget.value, true)}
          >
            <option value="" hidden>
              Key passes
            </option>
            {keySteps.map(([name, change]) => (
              <option key={name} value={name}>{`${name}: ${change || "fused"}`}</option>
            ))}
          </select>
        )}
      </div>
      <Pane
        {...props}
        withChanges={get("diff") !== "" && stage.kind !== "summary"}
        isStepOfNode={touched.has(stage.name)}
      >
        <span class="what">{caption(props, steps)}</span>
      </Pane>
    </div>
  );
}
