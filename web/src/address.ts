/** Keeps the page's state in its address, and decides which changes Back undoes one by one. */

import { useCallback, useLayoutEffect, useRef, useState } from "preact/hooks";

/** A change that one of these keys makes is a small step, and adds nothing to the history. */
const STEP_KEYS = /^(Arrow\w+|Home|End|PageUp|PageDown|[-+=0[\]{}eE])$/;
/** Browsers refuse more than a hundred changes of the address in ten seconds. A held key makes more. */
const [MOST_WRITES, WRITE_WINDOW_MS, LATER_MS] = [60, 10_000, 400];

let isStepping = false;
let recentWrites: number[] = [];
let unwritten: { hash: string; timer: number } | null = null;

function noteKey(event: KeyboardEvent): void {
  isStepping = STEP_KEYS.test(event.key);
}

function notePointer(): void {
  isStepping = false;
}

function writeUnwritten(): void {
  if (!unwritten) return;
  clearTimeout(unwritten.timer);
  history.replaceState(null, "", unwritten.hash);
  unwritten = null;
}

function write(words: URLSearchParams, isStep: boolean): void {
  const hash = `#${words}`;
  if (location.protocol === "about:") return; // A notebook's frame has no address.
  if (!isStep) {
    writeUnwritten();
    if (location.hash !== hash) history.pushState(null, "", hash);
    return;
  }
  const now = performance.now();
  recentWrites = [...recentWrites.filter((time) => time > now - WRITE_WINDOW_MS), now];
  unwritten = { hash, timer: unwritten?.timer ?? setTimeout(writeUnwritten, LATER_MS) };
  if (recentWrites.length <= MOST_WRITES) writeUnwritten();
}

const read = () => new URLSearchParams(location.hash.slice(1));

export type Edit = (edit: (words: URLSearchParams) => void, isStep?: boolean) => void;

/** Returns the words of the address, and a function that edits them. */
export function useAddress(): [URLSearchParams, Edit] {
  const [words, setWords] = useState(read);
  const latest = useRef(words);
  useLayoutEffect(() => {
    const done = new AbortController();
    const follow = () => {
      clearTimeout(unwritten?.timer);
      unwritten = null;
      latest.current = read();
      setWords(latest.current);
    };
    addEventListener("popstate", follow, done);
    addEventListener("keydown", noteKey, { capture: true, signal: done.signal });
    addEventListener("pointerdown", notePointer, { capture: true, signal: done.signal });
    return () => done.abort();
  }, []);
  const edit = useCallback<Edit>((change, isStep = false) => {
    const next = new URLSearchParams(latest.current);
    change(next);
    latest.current = next;
    write(next, isStep || isStepping);
    setWords(next);
  }, []);
  return [words, edit];
}

/** Writes numbers in their order, and a run of them by its ends: `7,1-3`. */
export function packNumbers(numbers: number[]): string {
  const runs: [number, number][] = [];
  for (const number of numbers) {
    const run = runs.at(-1);
    if (run && run[1] === number - 1) run[1] = number;
    else runs.push([number, number]);
  }
  return runs.map(([first, last]) => (first === last ? first : `${first}-${last}`)).join(",");
}

/** Reads those of the numbers that are below `limit`. */
export function unpackNumbers(text: string, limit: number): number[] {
  const numbers: number[] = [];
  for (const [, first, last] of text.matchAll(/(\d+)(?:-(\d+))?/g)) {
    for (let number = Number(first); number <= Math.min(Number(last ?? first), limit - 1); number++)
      numbers.push(number);
  }
  return numbers;
}
