/** What the address says: the view, the one selection that all views share, and each view's settings. */

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { type Edit, packNumbers } from "./address";
import type { Report, Run } from "./data";
import type { Selection } from "./selection";

/** Any word of the address, such as `stage` or `filter`. One that is empty or false is left out. */
export type Words = Record<string, string | number | boolean | undefined>;

export interface Choice {
  /** What was clicked, where that says more than its nodes: `launch:3`, `asm:120`, `buffer:NAME`, `edge:7`. */
  at?: string;
  /** The launch, scope or row whose time is still followed, while `at` is a line. */
  of?: string;
  /** Without them, they are those of `at`. */
  nodes?: number[];
}

export interface Settings {
  get: (key: string) => string;
  /** A step, such as one of a drag, takes the place of the last entry in the history. */
  set: (words: Words, isStep?: boolean) => void;
}

export interface Props extends Settings {
  report: Report;
  run: Run;
  side: number;
  selection: Selection;
  /** Replaces the selection. With `side` among the words, the choice is that side's. */
  select: (choice: Choice, words?: Words, isStep?: boolean) => void;
}

/** More nodes than this go into the address by their numbers, and not by their names. */
const MOST_NAMES = 16;

function setWords(address: URLSearchParams, words: Words): void {
  for (const [key, value] of Object.entries(words)) {
    if (value === "" || value === false || value === undefined) address.delete(key);
    else address.set(key, value === true ? "1" : String(value));
  }
}

export function settingsOf(address: URLSearchParams, edit: Edit): Settings {
  return {
    get: (key) => address.get(key) ?? "",
    set: (words, isStep) => edit((next) => setWords(next, words), isStep),
  };
}

export function writeChoice(address: URLSearchParams, run: Run, choice: Choice, words: Words): void {
  const nodes = choice.nodes ?? [];
  const isLong = nodes.length > MOST_NAMES;
  setWords(address, {
    at: choice.at,
    of: choice.of,
    node: "",
    nodes: isLong && packNumbers(nodes),
    ...words,
  });
  if (!isLong) for (const node of nodes) address.append("node", run.nodes?.names[node] ?? "");
}

/** Tables and splitters, which lie deep in the views, keep their settings in the address through this. */
export const SettingsContext = createContext<Settings>({ get: () => "", set: () => {} });

export const useSettings = () => useContext(SettingsContext);

/** The parts of an `at`, or of an op's id. */
export function split(at: string): [kind: string, rest: string] {
  const colon = at.indexOf(":");
  return [at.slice(0, Math.max(colon, 0)), at.slice(colon + 1)];
}

/** The number in an `at` of that kind, or -1. */
export function numberIn(at: string, kind: string): number {
  const [ownKind, rest] = split(at);
  return ownKind === kind && /^\d+$/.test(rest) ? Number(rest) : -1;
}
