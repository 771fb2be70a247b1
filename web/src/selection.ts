/** Reads the selection from the address, and carries it to the other side of a comparison. */

import { unpackNumbers } from "./address";
import type { Change, Launch, Report, Run } from "./data";
import { some } from "./format";
import { type Choice, numberIn, split } from "./state";

export interface Selection {
  at: string;
  /** The launch, layer, scope or row of Changes that is selected, as `at` spells it. */
  subject: string;
  /** The one to follow comes first. */
  nodes: number[];
  chosen: Set<number>;
  /** Those of the subject. Where they are known, its time is theirs, and not that of its nodes. */
  launches: Set<number> | null;
  /** The listed launches of the subject, or else of the nodes. The slowest comes first. */
  rows: Launch[];
  isEmpty: boolean;
  /** Says what the address names that this run lacks. */
  problem: string;
  /** Equal for equal selections. */
  key: string;
}

interface Index {
  nodes: Map<string, number>;
  launches: Map<number, Launch>;
}

const SUBJECTS = ["launch", "layer", "scope", "change"];
const indexes = new WeakMap<Run, Index>();

export function indexOf(run: Run): Index {
  const index = indexes.get(run) ?? {
    nodes: new Map(run.nodes?.names.map((name, node) => [name, node])),
    launches: new Map(run.rows.map((row) => [row.launch, row])),
  };
  indexes.set(run, index);
  return index;
}

/** The rows of those of the launches that are listed, the slowest first. */
export function rowsOf(run: Run, launches: Iterable<number>): Launch[] {
  const { launches: known } = indexOf(run);
  return [...launches].flatMap((launch) => known.get(launch) ?? []).sort((a, b) => b.ms - a.ms);
}

export const nodesNamed = (run: Run, names: string[]) =>
  names.flatMap((name) => indexOf(run).nodes.get(name) ?? []);

export const namesOf = (run: Run, nodes: number[]) => nodes.map((node) => run.nodes?.names[node] ?? "");

export const ofLaunch = (row: Launch): Choice => ({ at: `launch:${row.launch}`, nodes: row.nodes });

export const layersOf = (run: Run) => run.bars.find((bars) => bars.by === "layer")?.rows ?? [];

/** Says whether a launch is one of the selection's. */
export function hasLaunch(
  { launches, chosen }: Pick<Selection, "launches" | "chosen">,
  row: Launch,
): boolean {
  return launches ? launches.has(row.launch) : row.nodes.some((node) => chosen.has(node));
}

function launchesOfScope({ scopes, rows }: Run, name: string): number[] | undefined {
  if (!scopes?.names.includes(name)) return undefined;
  const isInside: boolean[] = [];
  for (const [scope, own] of scopes.names.entries())
    isInside[scope] = own === name || isInside[scopes.parents[scope]];
  return rows.filter((row) => isInside[scopes.of_node[row.nodes[0]]]).map((row) => row.launch);
}

/** Undefined if the run has no such subject. */
function launchesOf(report: Report, side: number, subject: string): number[] | undefined {
  const run = report.runs[side];
  const [kind, name] = split(subject);
  if (kind === "layer") return layersOf(run).find((layer) => layer.name === name)?.launches;
  if (kind === "scope") return launchesOfScope(run, name);
  if (kind === "change") return report.changes?.rows[numberIn(subject, kind)]?.sides[side].launches;
  return indexOf(run).launches.has(numberIn(subject, kind)) ? [Number(name)] : undefined;
}

const nodesOf = (run: Run, launches: number[]) => rowsOf(run, launches).flatMap((row) => row.nodes);

/** A range of a graph's lines has the id of a scope, and is none of the model's. */
const isRangeOfLines = (subject: string) => /^scope:(.*\/)?lines\d+-\d+$/.test(subject);

export function readSelection(report: Report, side: number, address: URLSearchParams): Selection {
  const run = report.runs[side];
  const at = address.get("at") ?? "";
  const names = address.getAll("node");
  const unknown = names.filter((name) => !indexOf(run).nodes.has(name));
  const layer = layersOf(run).find((each) => each.name === unknown[0] && names.length === 1);
  const stated = SUBJECTS.includes(split(at)[0]) ? at : layer ? `layer:${layer.name}` : address.get("of");
  const launches = stated ? launchesOf(report, side, stated) : undefined;
  const subject = launches && stated ? stated : "";

  let nodes = [
    ...nodesNamed(run, names),
    ...unpackNumbers(address.get("nodes") ?? "", run.nodes?.names.length ?? 0),
  ];
  if (launches && !nodes.length) {
    const ofRow = report.changes?.rows[numberIn(subject, "change")]?.sides[side].nodes;
    nodes = ofRow ?? nodesOf(run, launches);
  }
  const who = report.changes ? `Side ${"AB"[side]}` : "This run";
  let problem = "";
  if (unknown.length && !layer) problem = `${who} has no node ${some(unknown)}.`;
  else if (stated && !launches && !isRangeOfLines(stated)) problem = `${who} has no ${stated} in this page.`;
  else if (launches && !launches.length && !nodes.length) problem = `${who} runs nothing for the selection.`;
  const chosen = new Set(nodes);
  const ofSubject = launches ? new Set(launches) : null;
  return {
    at,
    subject,
    nodes: [...chosen],
    chosen,
    launches: ofSubject,
    rows: run.rows.filter((row) => hasLaunch({ launches: ofSubject, chosen }, row)),
    isEmpty: !at && !names.length && !nodes.length,
    problem,
    key: JSON.stringify([at, subject, names, address.get("nodes")]),
  };
}

/** The rows of Changes that have the selection. A pool stands only for itself. */
export function changesOf(report: Report, side: number, selection: Selection): Change[] {
  const rows = report.changes?.rows ?? [];
  const stated = rows[numberIn(selection.subject, "change")];
  if (stated) return [stated];
  const { launches, chosen } = selection;
  return rows.filter(({ sides, pooled }) => {
    if (pooled) return false;
    if (launches) return sides[side].launches.some((launch) => launches.has(launch));
    return sides[side].nodes.some((node) => chosen.has(node));
  });
}

/** What the other side has for the selection: the same nodes, or else those that do the same work. */
export function onOtherSide(report: Report, side: number, selection: Selection): Choice | null {
  const [run, other] = [report.runs[side], report.runs[1 - side]];
  const [kind] = split(selection.subject);
  if (kind === "change") return { at: selection.subject };
  if (kind !== "launch" && selection.subject && launchesOf(report, 1 - side, selection.subject))
    return { at: selection.subject };
  const same = nodesNamed(other, namesOf(run, selection.nodes));
  const rows = changesOf(report, side, selection);
  const isSame = same.length > 0 && same.length === selection.nodes.length;
  if (isSame && (kind !== "launch" || !rows.length)) return { nodes: same };
  if (rows.length === 1) return { at: `change:${report.changes?.rows.indexOf(rows[0])}` };
  const nodes = [...new Set([...same, ...rows.flatMap((row) => row.sides[1 - side].nodes)])];
  return nodes.length ? { nodes } : null;
}
