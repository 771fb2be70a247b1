/** Small things that several views draw. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { count, sentence } from "../format";

export function Bar({ part }: { part: number }) {
  return (
    <span class="bar">
      <span style={{ width: `${100 * part}%` }} />
    </span>
  );
}

export function Card({ title, children }: { title: ComponentChildren; children: ComponentChildren }) {
  return (
    <section class="card">
      <h2>{title}</h2>
      {children}
    </section>
  );
}

export function Figure({ value, label }: { value: string; label: string }) {
  return (
    <div class="figure">
      <strong>{value}</strong>
      <span>{label}</span>
    </div>
  );
}

export function Facts({ pairs }: { pairs: [string, ComponentChildren][] }) {
  return (
    <dl class="facts">
      {pairs
        .filter(([, value]) => value)
        .flatMap(([key, value]) => [<dt key={key}>{key}</dt>, <dd key={`${key}=`}>{value}</dd>])}
    </dl>
  );
}

/** A message of the terminal, where backticks mark code. */
export function Message({ text }: { text: string }) {
  return <>{text.split("`").map((part, index) => (index % 2 ? <code key={part}>{part}</code> : part))}</>;
}

export function Notes({ title, notes }: { title: string; notes: string[] }) {
  if (!notes.length) return null;
  return (
    <Card title={title}>
      <ul class="notes">
        {notes.map((note) => (
          <li key={note}>
            <Message text={/^[a-z]+ /.test(note) ? sentence(note) : note} />
          </li>
        ))}
      </ul>
    </Card>
  );
}

export function Alarms({ texts }: { texts: string[] }) {
  return (
    <>
      {texts.map((text) => (
        <p key={text} class="alarm" role="alert">
          {text}
        </p>
      ))}
    </>
  );
}

/** Says that what is shown is not what was asked for. */
export function Notice({ children }: { children: ComponentChildren }) {
  return (
    <p class="notice" role="status">
      {children}
    </p>
  );
}

const MORE_AT_A_TIME = 500;

interface SomeProps<Item> {
  items: Item[];
  most: number;
  draw: (item: Item, index: number) => ComponentChildren;
  /** Follows the count of those that are not shown. */
  remark?: (rest: Item[]) => string;
}

/** The first of some items, and a button for the others. */
export function Some<Item>({ items, most, draw, remark }: SomeProps<Item>) {
  const [extra, setExtra] = useState(0);
  const rest = items.slice(most + extra);
  return (
    <>
      {items.slice(0, most + extra).map(draw)}
      {rest.length > 0 && (
        <button type="button" class="link more" onClick={() => setExtra(extra + MORE_AT_A_TIME)}>
          {`and ${count(rest.length)} more${remark?.(rest) ?? ""}`}
        </button>
      )}
    </>
  );
}

/** An element's size, which follows the window's. */
export function useSize<T extends HTMLElement>() {
  const ref = useRef<T>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current as T;
    const measure = () => {
      const { clientWidth: width, clientHeight: height } = element;
      setSize((old) => (old.width === width && old.height === height ? old : { width, height }));
    };
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return [ref, size] as const;
}
