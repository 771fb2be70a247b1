import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { View } from "../data";
import { count, ms } from "../format";
import { takeFocus, useKeys } from "../keys";
import type { Props } from "../state";
import { useAsync } from "../unpack";
import { type Found, findAddress, findNames } from "./finding";
import { commonnessOf, FittedName } from "./Name";

const [SHOWN, MORE] = [12, 200];

type Result = Found & { side: number };

/** Finds nodes, layers, kernels and addresses, on both sides of a comparison. */
export function Search({ report, side, select, view }: Props & { view: View }) {
  const input = useRef<HTMLInputElement>(null);
  const list = useRef<HTMLDivElement>(null);
  const [text, setText] = useState("");
  const [active, setActive] = useState(0);
  const [most, setMost] = useState(SHOWN);
  const before = useRef<Element | null>(null);
  useKeys({
    "/": () => {
      before.current = document.activeElement;
      input.current?.focus();
    },
  });
  const words = text.toLowerCase().split(" ").filter(Boolean);
  const onSides = (bySide: Found[][]) =>
    bySide.flatMap((own, index) => own.map((each): Result => ({ ...each, side: index })));
  const named = useMemo(() => {
    const isExact = (each: Result) => Number(each.name === text || each.kind === text);
    const isOwn = (each: Result) => Number(each.side === side);
    return onSides(words.length ? report.runs.map((run) => findNames(run, words)) : []).sort(
      (a, b) => isExact(b) - isExact(a) || b.ms - a.ms || isOwn(b) - isOwn(a),
    );
  }, [report, side, text]);
  const addresses = useAsync(text, async () =>
    onSides(await Promise.all(report.runs.map((run) => findAddress(run, words.join(" "))))),
  );
  const found = [...(addresses ?? []), ...named];
  const shown = found.slice(0, most);
  const commonness = useMemo(() => commonnessOf(shown.map((each) => each.name)), [named, most]);
  useLayoutEffect(() => {
    list.current?.querySelector('[aria-current="true"]')?.scrollIntoView({ block: "nearest" });
  }, [active]);

  const close = () => {
    setText("");
    input.current?.blur();
    takeFocus(before.current?.isConnected ? before.current : document.querySelector('main [tabindex="0"]'));
  };
  const choose = (result: Result) => {
    const hasView =
      view === "changes" || view === "accuracy" || report.runs[result.side].views.includes(view);
    const toView = result.isLine ? "lineage" : hasView ? view : "overview";
    select(result.choice, { side: result.side ? "B" : "", view: toView });
    close();
  };
  const press = (event: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      const next = Math.max(0, Math.min(active + step, found.length - 1));
      setActive(next);
      if (next >= most) setMost(most + MORE);
    } else if (event.key === "Enter" && found[active]) choose(found[active]);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
    event.stopPropagation();
  };
  return (
    <div class="search">
      <input
        ref={input}
        type="search"
        placeholder="Find  ( / )"
        aria-label="Find a node, a kernel, a layer or an address"
        value={text}
        onKeyDown={press}
        onBlur={() => setText("")}
        onInput={(event) => {
          setText(event.currentTarget.value);
          setActive(0);
          setMost(SHOWN);
        }}
      />
      {words.length > 0 && (
        // biome-ignore lint/a11y/noStaticElementInteractions: it only keeps the focus in the field
        <div ref={list} class="found" aria-busy={!addresses} onMouseDown={(event) => event.preventDefault()}>
          {shown.map((each, index) => (
            <button
              key={index}
              type="button"
              tabIndex={-1}
              aria-current={index === active}
              onClick={() => choose(each)}
            >
              {report.changes && <span class="side">{"AB"[each.side]}</span>}
              <b>{each.kind}</b>
              <FittedName name={each.name} commonness={commonness} />
              <span class="dim">{each.ms ? `${ms(each.ms)} ms` : ""}</span>
            </button>
          ))}
          {found.length > most && (
            <button type="button" class="link more" tabIndex={-1} onClick={() => setMost(most + MORE)}>
              and {count(found.length - most)} more
            </button>
          )}
          {!found.length && addresses && <p class="dim">No node, kernel, layer or address matches.</p>}
        </div>
      )}
    </div>
  );
}
