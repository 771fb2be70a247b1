/** Small things that several views draw. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { sentence } from "../format";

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

/** An element's size, which follows the window's. */
export function useSize<T extends HTMLElement>() {
  const ref = useRef<T>(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current as T;
    const measure = () => setSize({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(measure);
    observer.observe(element);
    measure();
    return () => observer.disconnect();
  }, []);
  return [ref, size] as const;
}
