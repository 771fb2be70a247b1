/** What the selection makes of one pane's rows. */

import type { Listing } from "../data";
import { numberAt } from "./links";
import type { Row } from "./rows";

export const [UNRELATED, OWN, LINKED] = [0, 1, 2];

export interface Marked {
  rows: Row[];
  /** For each row: whether it is of a selected node, and whether origins lead to it too. */
  marks: Uint8Array;
  /** By line: all the time, and the selection's part of it. */
  all: Float64Array;
  own: Float64Array;
  hottest: number;
  ownHottest: number;
  /** Null where a line is followed, since a launch's time does not follow from its lines'. */
  ownTotal: number | null;
  linked: number;
  /** The row to scroll to, or -1. */
  best: number;
}

function heat(listing: Listing, holds: boolean[]) {
  const [all, own] = [0, 1].map(() => new Float64Array(numberAt(listing, listing.texts.length - 1) + 1));
  let [hottest, ownHottest, ownTotal] = [0, 0, 0];
  for (const [line, time, set] of listing.times) {
    all[line] += time;
    if (all[line] > hottest) hottest = all[line];
    if (!holds[set]) continue;
    own[line] += time;
    ownTotal += time;
    if (own[line] > ownHottest) ownHottest = own[line];
  }
  return { all, own, hottest, ownHottest, ownTotal };
}

/** `links` are the lines that origins lead to; without them, the nodes alone decide. */
export function mark(
  listing: Listing,
  every: Row[],
  chosen: Set<number>,
  links: Set<number> | null,
  onlyChosen: boolean,
): Marked {
  const isChosen = (node: number) => chosen.has(node);
  const holds = listing.sets.map((set) => set.some(isChosen));
  const times = heat(listing, holds);
  const isOwn = (row: Row) =>
    times.own[row.line] > 0 || (row.line ? holds[row.set] : row.nodes.some(isChosen));
  const rows = onlyChosen && chosen.size ? every.filter(isOwn) : every;
  const marks = new Uint8Array(rows.length);
  const telling = chosen.size || links ? times.own : times.all;
  let [linked, best, most] = [0, -1, 0];
  for (let index = 0; index < rows.length; index++) {
    const row = rows[index];
    const own = isOwn(row);
    // A shared kernel has origins in each of its users, and only the selected ones are meant.
    const isLinked = links ? (own || !row.set) && links.has(row.line) : own;
    marks[index] = isLinked ? LINKED : own ? OWN : UNRELATED;
    if (isLinked && row.line) linked++;
    const isChanged = row.kind === "added" || row.kind === "removed";
    const worth = 2 * marks[index] + Number(isChanged) + (0.9 * telling[row.line]) / (times.hottest || 1);
    if (worth > most) [best, most] = [index, worth];
  }
  return { ...times, ownTotal: links ? null : times.ownTotal, rows, marks, linked, best };
}
