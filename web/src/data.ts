/** What `views/page` writes, and how a part of it is unpacked. Nodes go by their place in `Run.nodes`. */

import { useLayoutEffect, useState } from "preact/hooks";

export type Basis = "exact" | "inferred" | "guessed";

export interface Launch {
  id: string;
  name: string;
  type: string;
  ms: number;
  calls: number;
  nodes: string[];
  basis: Basis | null;
  kernel: string | null;
  gflop_s: number | null;
  limit_ms: number | null;
  bound: "compute" | "memory" | null;
  gb_s: number | null;
}

export interface Bars {
  title: string;
  rows: { name: string; ms: number; launches: string[] }[];
  others: number;
  others_ms: number;
}

export interface Stage {
  name: string;
  kind: "source" | "phase" | "pass" | "summary" | "asm";
  base: string | null;
  ops: number;
  change: string;
  part: number | null;
}

export interface Ranks {
  headline: string;
  /** Each has its title, and whether it holds figures. */
  columns: [string, boolean][];
  rows: [string, string[]][];
  shown: number;
}

export interface Run {
  title: string;
  is_log: boolean;
  device: { timeline: string; headline: string; sentences: string[]; gaps: [string, string][] } | null;
  ranks?: Ranks;
  latency_ms: number | null;
  total_ms: number;
  profiler_ms: number;
  attributed_ms: number;
  unattributed_ms: number;
  elsewhere_ms: number;
  basis_ms: Record<Basis, number>;
  rows: Launch[];
  bars: Bars[];
  findings: { text: string; ms: number; launches: string[]; evidence: string; advice: string }[];
  facts: [string, string][];
  alarms: string[];
  notes: string[];
  left_out: string[];
  nodes: {
    names: string[];
    types: string[];
    fates: (string | null)[];
    ms: number[];
    group: number[];
    remarks: Record<number, string[]>;
    /** The place and the text of each node's line of Python, where it has one. */
    python: Record<number, [string, string]>;
  } | null;
  stages: Stage[];
  histories: number | null;
  graphs: { stage: string; part: number }[];
  memory: number | null;
}

/** For each node: the stages that changed it, and how. */
export type Histories = [string, string][][];

export interface Listing {
  /** The lines that the page has, if not all. */
  numbers: number[] | null;
  texts: string[];
  /** Each line's op, where its text has that far to the right. */
  tags: string[] | null;
  origins: number[][];
  bases: string;
  /** Places in `sets`. */
  nodes: number[];
  sets: number[][];
  times: [line: number, ms: number, set: number][];
  added: [first: number, last: number][];
  removed: ([at: number, stage: string, lines: number[]] | [at: number, stage: null, texts: string[]])[];
  headings: [line: number, text: string][];
  /** False for a runtime's own code, which only samples tie to nodes. */
  linked: boolean;
}

export interface Box {
  id: string;
  kind: "op" | "scope" | "input" | "output";
  name: string;
  type: string;
  ms: number;
  ops: number;
  nodes: number[];
  inserted: boolean;
  basis: Basis | null;
  details: Record<string, string>;
  parent: number;
  open: boolean;
}

export interface Edge {
  source: number;
  target: number;
  /** The ops at its ends, where it stands for edges that lead into scopes. */
  ends: [number, number][];
  tensors: string[];
  dtype: string;
  shape: (number | string | null)[] | null;
  layout: string;
  bytes: number | null;
  buffer: string | null;
}

export interface Tree {
  boxes: Box[];
  edges: Edge[];
}

export interface Access {
  line: number;
  op: string;
  nodes: string[];
}

export interface Buffer {
  name: string;
  bytes: number;
  first: number;
  last: number;
  nodes: string[];
  writers: Access[];
  readers: Access[];
  in_place: boolean;
  arena: string | null;
  offset: number | null;
  reuses: string[];
  at_peak: boolean;
}

export interface Memory {
  stage: string;
  estimated: boolean;
  source: string;
  alarms: string[];
  notes: string[];
  peak_bytes: number;
  peak: { line: number; text: string } | null;
  peak_nodes: string[];
  allocated_bytes: number | null;
  unshared_bytes: number;
  rows: Buffer[];
  timeline: { line: number; bytes: number }[];
  steps: [line: number, text: string, nodes: number[]][];
}

export interface Side {
  nodes: string[];
  launches: { name: string; kernel: string | null; ms: number }[];
  loop: {
    scalar: boolean;
    vector_bits: number | null;
    samples: number;
    count: number;
    rows: [ms: number, text: string][];
  } | null;
}

export interface Change {
  name: string;
  a_ms: number;
  b_ms: number;
  ratio: number | null;
  interval: [number, number] | null;
  verdict: string;
  why: string | null;
  causes: string[];
  pooled: boolean;
  sides: [Side, Side];
}

export interface Changes {
  headline: string;
  alarms: string[];
  summary: string[];
  notes: string[];
  left_out: string[];
  ratio_of: string;
  rows: Change[];
}

export interface Report {
  runs: Run[];
  changes: Changes | null;
}

export interface Program {
  headline: string;
  summary: string[];
  alarms: string[];
  notes: string[];
  columns: [title: string, isFigure: boolean][];
  rows: [id: string, cells: string[]][];
  /** Those that have a capture. */
  workloads: (Report & { id: string })[];
}

export type Page = Report | { program: Program };

const KEPT = 48;
const ready = new Map<number, unknown>();
const pending = new Map<number, Promise<unknown>>();
const elements = document.getElementsByClassName("part");

async function unpack(part: number): Promise<unknown> {
  const text = atob(elements[part].textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(stream).json();
  pending.delete(part);
  ready.set(part, data);
  for (const old of [...ready.keys()].slice(0, -KEPT)) ready.delete(old);
  return data;
}

export function load<T>(part: number): Promise<T> {
  const known = ready.get(part);
  if (known !== undefined) {
    ready.delete(part);
    ready.set(part, known);
    return Promise.resolve(known as T);
  }
  if (!pending.has(part)) pending.set(part, unpack(part));
  return pending.get(part) as Promise<T>;
}

export const loadReport = () => load<Page>(elements.length - 1);

/** The result of `work`, or undefined until it is there. It runs again when `key` changes. */
export function useAsync<T>(key: unknown, work: () => Promise<T>): T | undefined {
  const [done, setDone] = useState<{ key: unknown; value: T }>();
  useLayoutEffect(() => {
    let isWanted = true;
    work().then((value) => isWanted && setDone({ key, value }));
    return () => {
      isWanted = false;
    };
  }, [key]);
  return done && done.key === key ? done.value : undefined;
}

export function usePart<T>(part: number | null): T | undefined {
  const loaded = useAsync(part, async () => (part === null ? undefined : load<T>(part)));
  return loaded ?? (part === null ? undefined : (ready.get(part) as T | undefined));
}
