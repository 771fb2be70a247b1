/** Unpacks the parts of the page, each when a view first needs it. */

import { useLayoutEffect, useState } from "preact/hooks";
import type { Page } from "./data";

const KEPT = 48;
const ready = new Map<number, unknown>();
const pending = new Map<number, Promise<unknown>>();
const elements = document.getElementsByClassName("part");

/** A long list of objects is written as the names of their fields, and a row of values for each. */
interface Table {
  fields: string[];
  rows: unknown[][];
}

function objectsOf({ fields, rows }: Table) {
  return rows.map((row) => {
    const object: Record<string, unknown> = {};
    for (let at = 0; at < fields.length; at++) object[fields[at]] = row[at];
    return object;
  });
}

async function unpack(part: number): Promise<unknown> {
  const text = atob(elements[part].textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("gzip"));
  const data = await new Response(stream).json();
  for (const key of Array.isArray(data) ? [] : Object.keys(data)) {
    if (data[key]?.fields) data[key] = objectsOf(data[key]);
  }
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
