/** What the selection makes of one pane's rows. */

import type { LineTime, Listing, Loop } from "../data";
import type { Selection } from "../selection";
import { nodesAt, numberAt } from "./links";
import type { Row } from "./rows";

export const [UNRELATED, OWN, LINKED] = [0, 1, 2];

export interface Heats {
  /** By line: all the time and the selection's part of it, each with its basis. */
  all: Float64Array;
  own: Float64Array;
  allBasis: Uint8Array;
  ownBasis: Uint8Array;
  hottest: number;
  ownHottest: number;
  ownTotal: number;
}

export interface Marked extends Heats {
  rows: Row[];
  /** For each row: whether it is of a selected node, and whether origins lead to it too. */
  marks: Uint8Array;
  linked: number;
  /** Whether any row is the selection's, and whether the stage changed one of the followed node's. */
  hasOwn: boolean;
  hasOwnChange: boolean;
  /** The row to scroll to, or -1. */
  best: number;
}

export interface Wanted {
  selection: Selection;
  /** The nodes that run in one launch with the selected ones. */
  mates: Set<number>;
  /** The lines that origins lead to. Without them, the nodes alone decide. */
  links: Set<number> | null;
  /** The line of this pane that was clicked, or 0. */
  current: number;
  loop?: Loop | null;
  onlyChosen: boolean;
}

/** A line's time is marked as inferred or guessed if this share of it is. */
const MIN_INEXACT = 0.1;

function sumsOf(times: LineTime[], length: number) {
  const [ms, basis] = [new Float64Array(length), new Uint8Array(length)];
  const inexact = [1, 2].map(() => new Map<number, number>());
  let [hottest, total] = [0, 0];
  for (const [line, time, , , known] of times) {
    ms[line] += time;
    total += time;
    hottest = Math.max(hottest, ms[line]);
    for (const sums of inexact.slice(0, known)) sums.set(line, (sums.get(line) ?? 0) + time);
  }
  for (const [index, sums] of inexact.entries())
    for (const [line, time] of sums) if (time >= MIN_INEXACT * ms[line]) basis[line] = index + 1;
  return { ms, basis, hottest, total };
}

const wholeSums = new WeakMap<Listing, ReturnType<typeof sumsOf>>();

export function heatOf(listing: Listing, isOwn: (time: LineTime) => boolean): Heats {
  const length = numberAt(listing, listing.texts.length - 1) + 1;
  const all = wholeSums.get(listing) ?? sumsOf(listing.times, length);
  wholeSums.set(listing, all);
  const own = sumsOf(listing.times.filter(isOwn), length);
  return {
    all: all.ms,
    own: own.ms,
    allBasis: all.basis,
    ownBasis: own.basis,
    hottest: all.hottest,
    ownHottest: own.hottest,
    ownTotal: own.total,
  };
}

export const isInLoop = (loop: Loop | null | undefined, line: number) =>
  loop?.lines.some(([first, last]) => first <= line && line <= last) ?? false;

/** How much each thing that is true of a row speaks for scrolling to it. Its time adds less than 1. */
const WORTH = { current: 512, followedChange: 128, ownChange: 64, mark: 16, loop: 8, change: 2 };

export function mark(listing: Listing, every: Row[], wanted: Wanted): Marked {
  const { selection, mates, links, current, loop, onlyChosen } = wanted;
  const { chosen, launches } = selection;
  const isChosen = (node: number) => chosen.has(node);
  const holds = listing.sets.map((set) => set.some(isChosen));
  const holdsMate = listing.sets.map((set) => links !== null && set.some((node) => mates.has(node)));
  // A line that was chosen with all its nodes also keeps the time that no node has.
  const wholeLine = current && !launches && nodesAt(listing, current).every(isChosen) ? current : 0;
  const heats = heatOf(listing, ([line, , set, launch]) =>
    launches ? launches.has(launch) : holds[set] || line === wholeLine,
  );
  const isOwn = (row: Row) =>
    heats.own[row.line] > 0 || (row.line ? holds[row.set] : row.nodes.some(isChosen));
  const callsOwn = (row: Row) => holds[listing.python?.below[row.line - 1] ?? 0];
  const isSelected = chosen.size > 0 || launches !== null;
  const rows = onlyChosen && isSelected ? every.filter((row) => isOwn(row) || callsOwn(row)) : every;
  const marks = new Uint8Array(rows.length);
  const telling = isSelected || links ? heats.own : heats.all;
  const followed = selection.nodes[0];
  const hottest = heats.ownHottest ? rows.findIndex((row) => heats.own[row.line] === heats.ownHottest) : -1;
  const found = { linked: 0, hasOwn: false, hasOwnChange: false, best: -1 };
  let most = 0;
  for (let index = 0; index < rows.length; index++) {
    const row = rows[index];
    const own = isOwn(row);
    // A shared kernel has origins in each of its users, and only those of the selected launch are meant.
    const isLinked =
      links && !listing.python ? (own || holdsMate[row.set] || !row.set) && links.has(row.line) : own;
    marks[index] = isLinked ? LINKED : own || callsOwn(row) ? OWN : UNRELATED;
    if (isLinked && row.line) found.linked++;
    found.hasOwn ||= marks[index] !== UNRELATED;

    let worth = WORTH.mark * marks[index] + (0.9 * telling[row.line]) / (heats.hottest || 1);
    if (marks[index] && isInLoop(loop, row.line)) worth += WORTH.loop;
    if (row.kind === "added" || row.kind === "removed") {
      worth += WORTH.change + (own ? WORTH.ownChange : 0);
      if (own && row.nodes.includes(followed)) {
        found.hasOwnChange = true;
        // The change that is most its own is nearest to its time, or else is shared with fewest others.
        const nearness = hottest < 0 ? 1 / row.nodes.length : 1 - Math.abs(index - hottest) / rows.length;
        worth = WORTH.followedChange + nearness;
      }
    }
    if (current && row.line === current) worth += WORTH.current;
    if (worth > most) [found.best, most] = [index, worth];
  }
  return { ...heats, ...found, rows, marks };
}
