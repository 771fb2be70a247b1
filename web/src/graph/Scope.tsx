/** Draws the boxes and edges of one open scope. A click finds its target by `data-box` or `data-edge`. */

import { useMemo } from "preact/hooks";
import type { Edge } from "../data";
import { ms, share, tensor } from "../format";
import { HEADER, type Layouts, labelsOf, PADDING, type Rectangle } from "./layout";

export interface Drawing {
  layouts: Layouts;
  open: Set<number>;
  /** The selected boxes, and the closed scopes around them. */
  marked: Set<number>;
  edge: number;
  total: number;
  hottest: { op: number; scope: number };
  largest: number;
  /** For each buffer that several edges share. */
  colours: Map<string, number>;
}

function path(points: { x: number; y: number }[]): string {
  const middles = points.slice(1, -1).map((point, at) => {
    const next = points[at + 2];
    const part = at + 3 === points.length ? 1 : 0.5;
    return `Q${point.x} ${point.y} ${point.x + (next.x - point.x) * part} ${point.y + (next.y - point.y) * part}`;
  });
  return `M${points[0].x} ${points[0].y}${middles.join("") || `L${points[1].x} ${points[1].y}`}`;
}

function Line({
  drawing,
  index,
  edge,
  points,
}: {
  drawing: Drawing;
  index: number;
  edge: Edge;
  points: { x: number; y: number }[];
}) {
  const colour = drawing.colours.get(edge.buffer ?? "");
  const middle = points[Math.floor(points.length / 2)];
  const d = path(points);
  return (
    <g class={`edge ${index === drawing.edge ? "chosen" : ""}`} data-edge={index} data-colour={colour}>
      <title>
        {[...edge.tensors.slice(0, 8), tensor(edge), edge.buffer && `buffer ${edge.buffer}`]
          .filter(Boolean)
          .join("\n")}
      </title>
      <path class="reach" d={d} />
      <path
        class="wire"
        d={d}
        stroke-width={1 + 2.5 * Math.sqrt((edge.bytes ?? 0) / drawing.largest)}
        marker-end="url(#arrow)"
      />
      {drawing.layouts.isSparse(edge) && (
        <text x={middle.x + 7} y={middle.y + 2}>
          {tensor(edge)}
        </text>
      )}
    </g>
  );
}

function Face({
  drawing,
  index,
  width,
  height,
  isOpen,
  isMarked,
}: {
  drawing: Drawing;
  index: number;
  width: number;
  height: number;
  isOpen: boolean;
  isMarked: boolean;
}) {
  const box = drawing.layouts.tree.boxes[index];
  const { title, name } = labelsOf(box);
  const kinds = [
    box.kind,
    isOpen && "open",
    box.inserted && "inserted",
    box.details.fate && "gone",
    isMarked && "chosen",
  ];
  const heat = Math.min(1, box.ms / (box.kind === "op" ? drawing.hottest.op : drawing.hottest.scope));
  return (
    <g class={`box ${kinds.filter(Boolean).join(" ")}`} data-box={index} style={{ "--part": heat }}>
      <title>{box.name}</title>
      <rect width={width} height={height} rx={name ? 6 : 14} />
      <text class="title" x={12} y={isOpen ? 17 : 18}>
        {box.kind === "scope" ? `${isOpen ? "▾" : "▸"} ${title}` : title}
      </text>
      {!isOpen && (
        <text x={12} y={33}>
          {name}
        </text>
      )}
      {box.ms > 0 && (
        <text x={isOpen ? width - 12 : 12} y={isOpen ? 17 : 48} text-anchor={isOpen ? "end" : "start"}>
          {`${ms(box.ms)} ms · ${share(box.ms, drawing.total)}`}
        </text>
      )}
    </g>
  );
}

/** Here and in `Scope`, an element that is kept is one that Preact need not look at again. */
function Item({ drawing, index, at }: { drawing: Drawing; index: number; at: Rectangle }) {
  const isOpen = drawing.open.has(index);
  const own = {
    index,
    width: at.width,
    height: at.height,
    isOpen,
    isMarked: drawing.marked.has(index),
  };
  const face = useMemo(() => <Face drawing={drawing} {...own} />, Object.values(own));
  return (
    <g transform={`translate(${at.x} ${at.y})`}>
      {face}
      {isOpen && (
        <g transform={`translate(${PADDING} ${HEADER})`}>
          <Scope drawing={drawing} scope={index} />
        </g>
      )}
    </g>
  );
}

export function Scope({ drawing, scope }: { drawing: Drawing; scope: number }) {
  const { boxes, edges } = drawing.layouts.of(scope, drawing.open);
  const lines = useMemo(
    () => (
      <g>
        {[...edges].map(([index, points]) => (
          <Line
            key={index}
            drawing={drawing}
            index={index}
            edge={drawing.layouts.tree.edges[index]}
            points={points}
          />
        ))}
      </g>
    ),
    [edges, edges.has(drawing.edge) && drawing.edge],
  );
  return (
    <>
      {lines}
      {[...boxes].map(([index, at]) => (
        <Item key={index} drawing={drawing} index={index} at={at} />
      ))}
    </>
  );
}
