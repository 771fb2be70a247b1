/** Follows the origins that Python worked out, from a line of one stage to the lines of another. */

import type { Listing, Run, Stage } from "../data";
import { load } from "../unpack";

export interface Place {
  stage: Stage;
  line: number;
}

export const numberAt = (listing: Listing, index: number) => listing.numbers?.[index] ?? index + 1;

const indexes = new WeakMap<Listing, Map<number, number>>();

export function indexOf(listing: Listing, line: number): number {
  if (!listing.numbers) return line <= listing.texts.length ? line - 1 : -1;
  if (!indexes.has(listing))
    indexes.set(listing, new Map(listing.numbers.map((number, index) => [number, index])));
  return indexes.get(listing)?.get(line) ?? -1;
}

export const stageNamed = (run: Run, name: string | null) => run.stages.find((stage) => stage.name === name);

export const listingOf = (stage?: Stage) =>
  stage && stage.part !== null ? load<Listing>(stage.part) : undefined;

/** The stage, its base, and so on back to the source. */
function chain(run: Run, stage: Stage): Stage[] {
  const found = [stage];
  for (
    let base = stageNamed(run, stage.base);
    base && !found.includes(base);
    base = stageNamed(run, base.base)
  )
    found.push(base);
  return found;
}

/** Null where the origins give no way, and only the nodes relate the two stages. */
export async function linked(run: Run, from: Place, to: Stage): Promise<Set<number> | null> {
  const [up, down] = [chain(run, from.stage), chain(run, to)];
  const meeting = up.find((stage) => down.includes(stage));
  if (!meeting) return null;
  const way = [...up.slice(0, up.indexOf(meeting)), ...down.slice(0, down.indexOf(meeting)).reverse()];
  const listings = await Promise.all(way.map(listingOf));
  let lines = new Set([from.line]);
  for (const [step, listing] of listings.entries()) {
    if (!listing?.linked) return null;
    const [known, next] = [lines, new Set<number>()];
    if (step < up.indexOf(meeting)) {
      for (const line of known)
        for (const origin of listing.origins[indexOf(listing, line)] ?? []) next.add(origin);
    } else {
      listing.origins.forEach((origins, index) => {
        if (origins.some((origin) => known.has(origin))) next.add(numberAt(listing, index));
      });
    }
    lines = next;
  }
  return lines;
}

/** The nodes of a line: the slowest of those that spent time there come first. */
export function nodesAt(listing: Listing, line: number): number[] {
  // A line of Python that only calls stands for all that is below it.
  if (listing.python) return listing.sets[listing.nodes[line - 1] || listing.python.below[line - 1]] ?? [];
  const timed = listing.times.filter(([at]) => at === line).sort((a, b) => b[1] - a[1]);
  const stated = new Set(listing.sets[listing.nodes[indexOf(listing, line)]]);
  const spent = timed.flatMap(([, , set]) => listing.sets[set]);
  return [...new Set([...spent.filter((node) => !stated.size || stated.has(node)), ...stated])];
}
