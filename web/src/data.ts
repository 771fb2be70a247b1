/** What `views/page` writes. A node goes by its place in `Run.nodes`, and a launch by the N of `launch:N`. */

export type Basis = "exact" | "inferred" | "guessed";

export type View =
  | "tuning"
  | "workloads"
  | "changes"
  | "accuracy"
  | "overview"
  | "graph"
  | "lineage"
  | "memory"
  | "scopes"
  | "timeline"
  | "roofline";

/** A figure as the terminal prints it, and the value that it sorts by. */
export type Cell = [text: string, value: number];

export type Range = [first: number, last: number];

export interface Launch {
  launch: number;
  name: string;
  ms: number;
  calls: number;
  nodes: number[];
  basis: Basis | null;
  kernel: string | null;
  gflop_s: Cell;
  gb_s: Cell;
  limit: Cell;
}

export interface Group {
  name: string;
  ms: number;
  launches: number[];
  remark?: string;
  /** Only a layer has these. */
  repeats?: number | null;
  spread?: string;
  outliers?: string[];
}

export interface Bars {
  by: "layer" | "type" | "scope" | "kernel";
  rows: Group[];
}

export interface Finding {
  text: string;
  ms: number;
  launches: number[];
  evidence: string;
  advice: string;
}

export interface Stage {
  name: string;
  kind: "python" | "source" | "phase" | "pass" | "summary" | "asm";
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

export interface Nodes {
  names: string[];
  types: string[];
  fates: (string | null)[];
  ms: number[];
  group: number[];
  remarks: Record<number, string[]>;
  /** The place and the text of each node's line of Python, where it has one. */
  python: Record<number, [string, string]>;
}

/** A scope comes after the one that it is in, and -1 stands for none. */
export interface Scopes {
  names: string[];
  parents: number[];
  ms: number[];
  of_node: number[];
}

export interface Roofline {
  points: [launch: number, operationsPerByte: number][];
  arithmetic: [name: string, gflopS: number][];
  memory: [name: string, gbS: number][];
  ms: number;
}

export interface Run {
  title: string;
  views: View[];
  is_log: boolean;
  device: { headline: string; sentences: string[]; gaps: [string, string][] } | null;
  ranks?: Ranks;
  /** Says what its times are of, where a comparison has others beside them. */
  extent: string;
  total_ms: number;
  figures: [value: string, label: string][];
  balance: [name: string, ms: number][];
  headroom: string | null;
  rows: Launch[];
  bars: Bars[];
  findings: Finding[];
  facts: [string, string][];
  alarms: string[];
  notes: string[];
  left_out: string[];
  nodes: Nodes | null;
  scopes: Scopes | null;
  roofline: Roofline | null;
  stages: Stage[];
  graphs: { stage: string; part: number }[];
  /** These are the numbers of parts. */
  histories: number | null;
  code: number | null;
  memory: number | null;
  timeline: number | null;
}

export type Step = [stage: string, change: string, isKey: boolean, fusedWith: number[]];

/** For each node: the stages that changed it. */
export type Histories = Step[][];

export interface Loop {
  /** Such as `hot loop`, if it is one. */
  noun: string;
  text: string;
  lines: Range[];
  hottest: number;
}

export interface Code {
  loops: Loop[];
  loop_of_launch: Record<number, number>;
  loop_of_node: Record<number, number>;
  /** The bytes of each instruction. */
  lengths: number[];
}

/** Its basis is 0 if it is exact, 1 if inferred and 2 if guessed. */
export type LineTime = [line: number, ms: number, set: number, launch: number, basis: number];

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
  times: LineTime[];
  added: Range[];
  removed: ([at: number, stage: string, lines: number[]] | [at: number, stage: null, texts: string[]])[];
  headings: [line: number, text: string][];
  /** False for Python and for a runtime's own code, which only nodes tie to other stages. */
  linked: boolean;
  /** For each line: its number in its file, that with the file, and the set and time of what it calls. */
  python?: { labels: string[]; places: string[]; below: number[]; below_ms: number[] };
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
  /** Only an op has these. */
  launches: number[] | null;
  tensors: [role: "input" | "weight" | "output", name: string, type: string][] | null;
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

/** Times are in nanoseconds. An item is a launch, or for the host a place in `Timeline.names`. */
export interface Lane {
  title: string;
  kind: "launches" | "host";
  starts: number[];
  lengths: number[];
  items: number[];
}

export interface Timeline {
  caption: string;
  names: string[];
  lanes: Lane[];
}

export interface Side {
  nodes: number[];
  launches: number[];
}

export interface Change {
  name: string;
  verdict: string;
  why: string | null;
  /** Under `Changes.titles`. The first three are the time lost, A's and B's. */
  figures: Cell[];
  /** The one that the verdict and the interval are about. */
  ratio: number | null;
  interval: Range | null;
  interval_text: string;
  causes: string[];
  pooled: boolean;
  accuracy: { own_db: number | null; is_lossy: boolean; cosine: number | null; cells: string[] } | null;
  sides: [Side, Side];
}

export interface Changes {
  headline: string;
  alarms: string[];
  summary: string[];
  added_nodes: string[];
  removed_nodes: string[];
  notes: string[];
  left_out: string[];
  titles: string[];
  ratio_of: string;
  rows: Change[];
  has_accuracy: boolean;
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

export interface Trial {
  speed: Cell;
  cosine: Cell;
  verdict: string;
  outcome: string;
  tried: string;
  remark: string;
}

export interface Tuning {
  headline: string;
  rejection: string;
  best: {
    facts: [string, string][];
    changes: { text: string; kept: string[] }[];
    gains: { name: string; a_ms: number; b_ms: number; causes: string }[];
    recipe: string[];
  } | null;
  trials_heading: string;
  trials: Trial[];
  alarms: string[];
  notes: string[];
}

export type RunsPage = Report | { program: Program };

export type Page = RunsPage | { tuning: Tuning };
