/** The view and the one selection that all views share. The address holds both. */

import { useCallback, useLayoutEffect, useState } from "preact/hooks";
import type { Report, Run } from "./data";

export type View = "workloads" | "changes" | "overview" | "graph" | "lineage" | "memory";

export interface State {
  view: View;
  /** In a program, all other views show this workload. */
  workload: string;
  side: number;
  /** By name, so that the selection carries over to the other side of a comparison. */
  nodes: string[];
  /** What was clicked, where that says more than its nodes: `launch:3`, `asm:120`, `buffer:NAME`, `edge:7`. */
  at: string;
  stage: string;
  graph: string;
  diff: boolean;
}

export interface Props {
  run: Run;
  state: State;
  /** The selected nodes, by their places. */
  chosen: Set<number>;
  update: (change: Partial<State>) => void;
}

const MOST_NODES = 64;

export function viewsOf(report: Report, run: Run, isProgram: boolean): View[] {
  const present: [View, unknown][] = [
    ["workloads", isProgram],
    ["changes", report.changes],
    ["overview", true],
    ["graph", run.graphs.length],
    ["lineage", run.stages.some((stage) => stage.part !== null)],
    ["memory", run.memory !== null],
  ];
  return present.filter(([, isThere]) => isThere).map(([view]) => view);
}

function read(): State {
  const words = new URLSearchParams(location.hash.slice(1));
  const word = (key: string) => words.get(key) ?? "";
  return {
    view: word("view") as View,
    workload: word("workload"),
    side: Number(word("side") === "B"),
    nodes: words.getAll("node"),
    at: word("at"),
    stage: word("stage"),
    graph: word("graph"),
    diff: words.has("diff"),
  };
}

function write({ view, workload, side, nodes, at, stage, graph, diff }: State): void {
  const pairs = Object.entries({
    view,
    workload,
    side: side ? "B" : "",
    at,
    stage,
    graph,
    diff: diff ? "1" : "",
  });
  const words = new URLSearchParams([
    ...pairs.filter(([, value]) => value),
    ...nodes.map((n) => ["node", n]),
  ]);
  // A notebook's frame has no address.
  if (location.protocol !== "about:" && location.hash !== `#${words}`)
    history.pushState(null, "", `#${words}`);
}

export function usePageState(): [State, Props["update"]] {
  const [state, setState] = useState(read);
  useLayoutEffect(() => {
    const follow = () => setState(read());
    addEventListener("popstate", follow);
    return () => removeEventListener("popstate", follow);
  }, []);
  const update = useCallback((change: Partial<State>) => {
    setState((old) => {
      const next = { ...old, ...change };
      next.nodes = next.nodes.slice(0, MOST_NODES);
      write(next);
      return next;
    });
  }, []);
  return [state, update];
}

export const namesOf = (run: Run, nodes: number[]) => nodes.map((node) => run.nodes?.names[node] ?? "");

/** The parts of an `at`, or of an op's id. */
export function split(at: string): [kind: string, rest: string] {
  const colon = at.indexOf(":");
  return [at.slice(0, Math.max(colon, 0)), at.slice(colon + 1)];
}

/** Keys that work wherever the focus is, unless the user is typing. */
export function useKeys(keys: Record<string, () => void>): void {
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent) => {
      const isTyping = event.target instanceof Element && event.target.matches("input[type=search], select");
      if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key))
        return;
      event.preventDefault();
      keys[event.key]();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, [keys]);
}
