/** Finds what the words of a search name in one run. */

import type { Code, Listing, Run } from "../data";
import { nodesAt } from "../lineage/links";
import { layersOf, ofLaunch } from "../selection";
import type { Choice } from "../state";
import { load } from "../unpack";

export interface Found {
  kind: string;
  name: string;
  ms: number;
  choice: Choice;
  /** Only Lineage can show it. */
  isLine?: boolean;
}

const ADDRESS = /^(0x[0-9a-f]+|[0-9a-f]{4,})$/;
const keys = new WeakMap<Run, string[]>();

function nodeKeys(run: Run): string[] {
  if (!run.nodes) return [];
  const { names, types, python } = run.nodes;
  const known =
    keys.get(run) ??
    names.map((name, node) => `${types[node]} ${name} ${python[node]?.[0] ?? ""}`.toLowerCase());
  keys.set(run, known);
  return known;
}

/** Layers, nodes and launches. A launch is listed if only its kernel matches, or if it has no node. */
export function findNames(run: Run, words: string[]): Found[] {
  const matches = (key: string) => words.every((word) => key.includes(word));
  const found: Found[] = [];
  for (const { name, ms, repeats } of layersOf(run)) {
    if ((repeats ?? 0) > 1 && matches(name.toLowerCase()))
      found.push({ kind: `${repeats} × layer`, name, ms, choice: { at: `layer:${name}` } });
  }
  const isFound = nodeKeys(run).map(matches);
  const { nodes } = run;
  for (const [node, name] of nodes?.names.entries() ?? []) {
    if (nodes && isFound[node])
      found.push({ kind: nodes.types[node], name, ms: nodes.ms[node], choice: { nodes: [node] } });
  }
  for (const row of run.rows) {
    const id = `launch:${row.launch}`;
    const isNamed = words.length === 1 && words[0] === id;
    const isNew = !row.nodes.some((node) => isFound[node]);
    if (isNamed || (isNew && matches(`${row.name} ${row.kernel ?? ""}`.toLowerCase())))
      found.push({ kind: id, name: `${row.name} · ${row.kernel ?? ""}`, ms: row.ms, choice: ofLaunch(row) });
  }
  return found;
}

/** The instruction whose bytes include the address. Each line of `asm` starts with its own. */
export async function findAddress(run: Run, word: string): Promise<Found[]> {
  const stage = run.stages.find((each) => each.kind === "asm");
  if (!ADDRESS.test(word) || typeof stage?.part !== "number" || run.code === null) return [];
  const [listing, code] = await Promise.all([load<Listing>(stage.part), load<Code>(run.code)]);
  const wanted = BigInt(word.startsWith("0x") ? word : `0x${word}`);
  const startOf = (text: string) => BigInt(`0x${text.trimStart().split(" ", 1)[0]}`);
  const index = listing.texts.findLastIndex((text) => startOf(text) <= wanted);
  if (index < 0 || wanted >= startOf(listing.texts[index]) + BigInt(code.lengths[index])) return [];
  const line = index + 1;
  const ms = listing.times.reduce((sum, [at, time]) => (at === line ? sum + time : sum), 0);
  const choice = { at: `${stage.name}:${line}`, nodes: nodesAt(listing, line) };
  return [{ kind: "instruction", name: `0x${listing.texts[index].trimStart()}`, ms, choice, isLine: true }];
}
