/** What the panel says of a box or an edge of the graph. */

import type { Box, Edge, Tree } from "../data";
import { ms, share, size, tensor } from "../format";
import { Wrapped } from "../parts/Name";
import { Facts, Some } from "../parts/pieces";

const LISTED = 8;
const ROLES = { input: "Inputs", weight: "Weights", output: "Outputs" } as const;

interface Props {
  tree: Tree;
  choose: (box: number) => void;
}

/** The edges of an op, or those that are drawn at a scope. */
export const edgesOf = (tree: Tree, box: number) =>
  [...tree.edges.keys()].filter((index) => {
    const { source, target, ends } = tree.edges[index];
    return source === box || target === box || ends.some((pair) => pair.includes(box));
  });

function BoxLinks({ boxes, tree, choose }: Props & { boxes: number[] }) {
  const draw = (index: number) => (
    <button key={index} type="button" class="link" onClick={() => choose(index)}>
      <b>{tree.boxes[index].type || tree.boxes[index].kind}</b> <Wrapped name={tree.boxes[index].name} />
    </button>
  );
  return (
    <span class="links">
      {boxes.length ? (
        <Some items={[...new Set(boxes)]} most={LISTED} draw={draw} />
      ) : (
        <span class="dim">no op</span>
      )}
    </span>
  );
}

function Tensors({ box }: { box: Box }) {
  return (
    <>
      {Object.entries(ROLES).map(([role, title]) => {
        const own = box.tensors?.filter(([each]) => each === role) ?? [];
        const draw = ([, name, type]: (typeof own)[number], index: number) => (
          <p key={index} class="tensor">
            <code>{type || "unknown"}</code>{" "}
            <span class="dim">
              <Wrapped name={name} />
            </span>
          </p>
        );
        return (
          own.length > 0 && (
            <div key={role} class="entry" data-role={role}>
              <h4>{title}</h4>
              <Some items={own} most={LISTED} draw={draw} />
            </div>
          )
        );
      })}
    </>
  );
}

export function BoxFacts({ index, total, ...props }: Props & { index: number; total: number }) {
  const box = props.tree.boxes[index];
  const pairs = props.tree.edges.flatMap((edge) => edge.ends);
  const neighbours = (title: string, end: 0 | 1) => (
    <div class="entry">
      <h4>{title}</h4>
      <BoxLinks {...props} boxes={pairs.filter((pair) => pair[1 - end] === index).map((pair) => pair[end])} />
    </div>
  );
  return (
    <>
      <h3>{box.kind === "op" ? `Its op, ${box.id}` : `${box.kind} ${box.name}`}</h3>
      <Facts
        pairs={[
          ["type", box.kind === "op" && box.type],
          ["time", box.ms > 0 && `${ms(box.ms)} ms, ${share(box.ms, total)}`],
          ["basis", box.basis],
          ...Object.entries(box.details),
        ]}
      />
      <Tensors box={box} />
      {box.kind !== "scope" && box.kind !== "input" && neighbours("Reads from", 0)}
      {box.kind !== "scope" && box.kind !== "output" && neighbours("Feeds", 1)}
    </>
  );
}

export function EdgeFacts({ edge, showBuffer, ...props }: Props & { edge: Edge; showBuffer: () => void }) {
  const tensors = (
    <span class="links">
      <Some items={edge.tensors} most={LISTED} draw={(name) => <span key={name}>{name}</span>} />
    </span>
  );
  const buffer = edge.buffer && (
    <button type="button" class="link" onClick={showBuffer}>
      {edge.buffer}
    </button>
  );
  const ends = (end: 0 | 1) => <BoxLinks {...props} boxes={edge.ends.map((pair) => pair[end])} />;
  return (
    <>
      <h3>Edge</h3>
      <Facts
        pairs={[
          ["tensors", tensors],
          ["type", tensor(edge)],
          ["size", edge.bytes !== null && size(edge.bytes)],
          ["from", ends(0)],
          ["to", ends(1)],
          ["buffer", buffer],
        ]}
      />
    </>
  );
}
