/** Lays out each open scope by itself, when it is first needed. To its parent it is one large box. */

import { graphlib, layout } from "@dagrejs/dagre";
import type { Box, Edge, Tree } from "../data";
import { tail } from "../format";

export interface Rectangle {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Layout {
  width: number;
  height: number;
  boxes: Map<number, Rectangle>;
  edges: Map<number, { x: number; y: number }[]>;
}

export const ROOT = -1;
export const [PADDING, HEADER] = [14, 26];
const LETTER = 6.9;

export interface Labels {
  title: string;
  name: string;
}

export function labelsOf(box: Box): Labels {
  if (box.kind === "scope") {
    const name = box.name.slice(box.name.lastIndexOf("/") + 1);
    return {
      title: tail(name.replace(/^lines(\d+)-(\d+)$/, "lines $1–$2"), 28),
      name: `${box.ops} ops, led by ${tail(box.type, 16)}`,
    };
  }
  if (box.kind !== "op") return { title: tail(box.name, 28), name: "" };
  const more = box.nodes.length > 1 && !box.inserted ? ` +${box.nodes.length - 1}` : "";
  return { title: tail(box.type, 24) + more, name: `${box.inserted ? "for " : ""}${tail(box.name, 28)}` };
}

export class Layouts {
  readonly children = new Map<number, number[]>();
  private readonly inner = new Map<number, number[]>();
  private readonly degrees = new Map<string, number>();
  private readonly made = new Map<string, Layout>();

  constructor(readonly tree: Tree) {
    const add = (map: Map<number, number[]>, key: number, value: number) =>
      map.get(key)?.push(value) ?? map.set(key, [value]);
    for (const [index, box] of tree.boxes.entries()) add(this.children, box.parent, index);
    for (const [index, edge] of tree.edges.entries()) add(this.inner, tree.boxes[edge.source].parent, index);
    for (const key of tree.edges.flatMap((edge) => [`${edge.source}>`, `>${edge.target}`])) {
      this.degrees.set(key, (this.degrees.get(key) ?? 0) + 1);
    }
  }

  ancestors(box: number): number[] {
    const { parent } = this.tree.boxes[box];
    return parent === ROOT ? [] : [...this.ancestors(parent), parent];
  }

  /** Whether a label has room beside the edge: no other leaves its source or reaches its target. */
  isSparse(edge: Edge): boolean {
    return this.degrees.get(`${edge.source}>`) === 1 && this.degrees.get(`>${edge.target}`) === 1;
  }

  of(scope: number, open: Set<number>): Layout {
    const sizes = (this.children.get(scope) ?? []).map((box) => [box, this.size(box, open)] as const);
    const key = `${scope}:${sizes.map(([, size]) => `${size.width},${size.height}`).join(";")}`;
    const known = this.made.get(key) ?? this.arrange(scope, sizes);
    this.made.set(key, known);
    return known;
  }

  /** In the coordinates of the whole picture. All its scopes must be open. */
  place(box: number, open: Set<number>): Rectangle {
    const { parent } = this.tree.boxes[box];
    const own = this.of(parent, open).boxes.get(box) as Rectangle;
    if (parent === ROOT) return own;
    const outer = this.place(parent, open);
    return { ...own, x: own.x + outer.x + PADDING, y: own.y + outer.y + HEADER };
  }

  /** A small rectangle at the middle of an edge, in the same coordinates. */
  placeOfEdge(edge: number, open: Set<number>): Rectangle {
    const { parent } = this.tree.boxes[this.tree.edges[edge].source];
    const points = this.of(parent, open).edges.get(edge) ?? [];
    const { x, y } = points[Math.floor(points.length / 2)];
    const outer = parent === ROOT ? { x: -PADDING, y: -HEADER } : this.place(parent, open);
    return { x: x + outer.x + PADDING - 20, y: y + outer.y + HEADER - 20, width: 40, height: 40 };
  }

  private size(index: number, open: Set<number>) {
    const box = this.tree.boxes[index];
    const { title, name } = labelsOf(box);
    if (open.has(index)) {
      const inside = this.of(index, open);
      return {
        width: Math.max(inside.width + 2 * PADDING, LETTER * title.length + 150),
        height: inside.height + HEADER + PADDING,
      };
    }
    const width =
      24 +
      Math.max(
        1.1 * LETTER * (title.length + (box.kind === "scope" ? 2 : 0)),
        0.9 * LETTER * name.length,
        box.ms ? 104 : 0,
      );
    return { width, height: !name ? 28 : box.ms ? 56 : 42 };
  }

  private arrange(scope: number, sizes: (readonly [number, { width: number; height: number }])[]): Layout {
    const graph = new graphlib.Graph();
    graph.setGraph({ ranksep: 30, nodesep: 22, edgesep: 8, marginy: 4, ranker: "tight-tree" });
    for (const [box, size] of sizes) graph.setNode(String(box), { ...size });
    const edges = (this.inner.get(scope) ?? []).map((index) => [index, this.tree.edges[index]] as const);
    for (const [, edge] of edges) graph.setEdge(String(edge.source), String(edge.target), {});
    layout(graph);
    const corner = ({ x, y, width, height }: Rectangle) => ({
      x: x - width / 2,
      y: y - height / 2,
      width,
      height,
    });
    return {
      width: Math.max(0, graph.graph().width ?? 0),
      height: Math.max(0, graph.graph().height ?? 0),
      boxes: new Map(sizes.map(([box]) => [box, corner(graph.node(String(box)))])),
      edges: new Map(
        edges.map(([index, edge]) => [index, graph.edge(String(edge.source), String(edge.target)).points]),
      ),
    };
  }
}
