/** The rows of a pane: a stage's lines, the kernels' names between them, and any lines that a pass removed. */

import type { Listing, Run } from "../data";
import { indexOf, listingOf, numberAt, stageNamed } from "./links";

export interface Row {
  kind: "line" | "added" | "removed" | "heading";
  /** 0 for one that is not in this stage. */
  line: number;
  text: string;
  tag?: string;
  nodes: number[];
  /** The place of those in its listing's `sets`. */
  set: number;
  isExact: boolean;
}

const NONE: number[] = [];
const made = [new WeakMap<Listing, Row[]>(), new WeakMap<Listing, Row[]>()];

function rowAt(listing: Listing, index: number, kind: Row["kind"]): Row {
  const line = kind === "removed" ? 0 : numberAt(listing, index);
  return {
    kind,
    line,
    text: listing.texts[index],
    tag: listing.tags?.[index],
    nodes: listing.sets[listing.nodes[index]],
    set: listing.nodes[index],
    isExact: "e ".includes(listing.bases[index]),
  };
}

const plain = (kind: Row["kind"], text: string): Row => ({
  kind,
  line: 0,
  text,
  nodes: NONE,
  set: 0,
  isExact: true,
});

async function removedRows(run: Run, listing: Listing): Promise<[number, Row[]][]> {
  return Promise.all(
    listing.removed.map(async ([at, stage, lines]): Promise<[number, Row[]]> => {
      if (stage === null) return [at, lines.map((text) => plain("removed", text))];
      const before = (await listingOf(stageNamed(run, stage))) as Listing;
      return [at, lines.map((line) => rowAt(before, indexOf(before, line), "removed"))];
    }),
  );
}

export async function rowsOf(run: Run, listing: Listing, withChanges: boolean): Promise<Row[]> {
  const known = made[Number(withChanges)].get(listing);
  if (known) return known;
  const between = listing.headings.map(([line, text]): [number, Row[]] => [line, [plain("heading", text)]]);
  if (withChanges) between.push(...(await removedRows(run, listing)));
  between.sort((a, b) => b[0] - a[0]);
  const added = new Set<number>();
  for (const [first, last] of withChanges ? listing.added : [])
    for (let line = first; line <= last; line++) added.add(line);
  const rows: Row[] = [];
  const addUpTo = (line: number) => {
    while (between.length && between[between.length - 1][0] <= line)
      for (const row of between.pop()?.[1] ?? []) rows.push(row);
  };
  for (let index = 0; index < listing.texts.length; index++) {
    const line = numberAt(listing, index);
    addUpTo(line);
    const gap = line - 1 - (index ? numberAt(listing, index - 1) : 0);
    if (gap) rows.push(plain("heading", `⋯ ${gap} lines are not in this page`));
    rows.push(rowAt(listing, index, added.has(line) ? "added" : "line"));
  }
  addUpTo(Number.POSITIVE_INFINITY);
  made[Number(withChanges)].set(listing, rows);
  return rows;
}
