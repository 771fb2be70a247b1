/** One stage's lines, of which only those in sight are drawn. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Listing, type Stage, useAsync, usePart } from "../data";
import { ms, plural, share } from "../format";
import { useSize } from "../parts/pieces";
import { namesOf, type Props } from "../state";
import { linked, nodesAt, numberAt, type Place } from "./links";
import { type Marked, mark } from "./marks";
import { type Row, rowsOf } from "./rows";

const HEIGHT = 19;
const SPARE = 4;
const RELATIONS = ["", "own", "linked"];
const SIGNS = { added: "+", removed: "−", heading: "", line: "" };

interface Own {
  stage: Stage;
  /** The line that was clicked, in any pane. */
  place?: Place;
  withChanges?: boolean;
  onlyChosen: boolean;
  children: ComponentChildren;
}

/** With a selection, a line that several nodes share shows only the selection's part of its time. */
function Heat({
  marked,
  line,
  total,
  hasSelection,
  isAsm,
}: {
  marked: Marked;
  line: number;
  total: number;
  hasSelection: boolean;
  isAsm: boolean;
}) {
  const time = marked.own[line] || marked.all[line];
  const isOthers = hasSelection && !marked.own[line];
  const scale = (isAsm && !isOthers && marked.ownHottest) || marked.hottest || 1;
  return (
    <span
      class={isOthers ? "heat others" : "heat"}
      style={{ "--part": time / scale }}
      title={time ? `${ms(time)} ms, ${share(time, total)}${isOthers ? ", of other nodes" : ""}` : undefined}
    >
      {time ? ms(time) : ""}
    </span>
  );
}

function Lines(props: Props & Own & { listing: Listing }) {
  const {
    run,
    state,
    chosen,
    update,
    stage,
    place,
    withChanges = false,
    onlyChosen,
    listing,
    children,
  } = props;
  const [ref, { height }] = useSize<HTMLDivElement>();
  const [top, setTop] = useState(0);
  const [clicked, last] = [useRef(""), useRef<Marked>(null)];
  const fresh = useAsync(JSON.stringify([state.at, state.nodes, withChanges, onlyChosen]), async () => {
    const [rows, links] = await Promise.all([
      rowsOf(run, listing, withChanges),
      place ? linked(run, place, stage) : null,
    ]);
    return mark(listing, rows, chosen, links, onlyChosen);
  });
  last.current = fresh ?? last.current;
  const marked = last.current;
  const rows = marked?.rows;

  useLayoutEffect(() => {
    const element = ref.current as HTMLElement;
    if (!height || !fresh) return;
    const at = fresh.best * HEIGHT - top;
    if (fresh.best < 0 || (at >= 0 && at <= height - HEIGHT)) return;
    // Under the arrow keys it moves by a line, and otherwise to where the eye is.
    const isStep = clicked.current !== "" && clicked.current === state.at;
    element.scrollTop = fresh.best * HEIGHT - (!isStep ? height / 3 : at < 0 ? 0 : height - HEIGHT);
    setTop(element.scrollTop);
  }, [fresh, height > 0]);

  const choose = (row?: Row) => {
    if (!row?.line) return;
    const nodes = nodesAt(listing, row.line);
    // On a shared line, stay with the node that is being followed.
    const narrowed = nodes.filter((node) => chosen.has(node));
    clicked.current = `${stage.name}:${row.line}`;
    update({ at: clicked.current, nodes: namesOf(run, narrowed.length ? narrowed : nodes) });
  };
  const current = place?.stage === stage ? place.line : 0;
  const press = (event: KeyboardEvent) => {
    if (!rows || (event.key !== "ArrowDown" && event.key !== "ArrowUp")) return;
    event.preventDefault();
    const at = current ? rows.findIndex((row) => row.line === current) : Math.floor(top / HEIGHT) - 1;
    choose(
      event.key === "ArrowDown"
        ? rows.slice(at + 1).find((row) => row.line)
        : rows.slice(0, Math.max(at, 0)).findLast((row) => row.line),
    );
  };
  const isAsm = stage.kind === "asm";
  const digits = String(numberAt(listing, listing.texts.length - 1)).length;
  const widest = useMemo(() => rows?.reduce((most, row) => Math.max(most, row.text.length), 0) ?? 0, [rows]);
  const count = Math.ceil(height / HEIGHT) + 2 * SPARE;
  const start = Math.max(0, Math.min(Math.floor(top / HEIGHT) - SPARE, (rows?.length ?? 0) - count));
  const draw = (row: Row, offset: number) => {
    const isCurrent = row.line > 0 && row.line === current;
    return (
      // biome-ignore lint/a11y: the list has the focus, and takes the keys
      <div
        key={offset}
        class={`row ${row.kind} ${isCurrent ? "current" : RELATIONS[marked?.marks[start + offset] ?? 0]}`}
        role="option"
        aria-selected={isCurrent}
        data-line={row.line}
        onClick={() => choose(row)}
      >
        <span class="gutter">
          {marked && run.total_ms > 0 && (
            <Heat
              marked={marked}
              line={row.line}
              total={run.total_ms}
              hasSelection={chosen.size > 0}
              isAsm={isAsm}
            />
          )}
          {!isAsm && (
            <span class="number" style={{ width: `${digits + 1}ch` }}>
              {row.line || ""}
            </span>
          )}
          <span class="mark" title={row.isExact ? undefined : "Its origin is inferred or guessed"}>
            {SIGNS[row.kind] || (row.isExact ? "" : "~")}
          </span>
          {listing.tags && <b class="tag cut">{row.tag}</b>}
        </span>
        {row.text}
      </div>
    );
  };
  return (
    <section class="pane" aria-label={stage.name} aria-busy={!fresh}>
      <div class="head">
        {children}
        {marked && (chosen.size > 0 || place) && (
          <span class="dim related">
            {plural(marked.linked, "line") + (marked.ownTotal ? `, ${ms(marked.ownTotal)} ms` : "")}
          </span>
        )}
      </div>
      <div
        ref={ref}
        class="lines"
        role="listbox"
        aria-label={`Lines of ${stage.name}`}
        tabIndex={0}
        onScroll={(event) => setTop(event.currentTarget.scrollTop)}
        onKeyDown={press}
      >
        <div
          style={{
            height: `${(rows?.length ?? 0) * HEIGHT}px`,
            paddingTop: `${start * HEIGHT}px`,
            minWidth: `${widest + 32}ch`,
          }}
        >
          {rows?.slice(start, start + count).map(draw)}
        </div>
        {rows?.length === 0 && <p class="blank">This page has no line of the selection here.</p>}
      </div>
    </section>
  );
}

export function Pane(props: Props & Own) {
  const { stage, children } = props;
  const listing = usePart<Listing>(stage.part);
  if (listing) return <Lines key={stage.name} {...props} listing={listing} />;
  return (
    <section class="pane" aria-label={stage.name} aria-busy={stage.part !== null}>
      <div class="head">{children}</div>
      {stage.part === null && (
        <p class="blank">
          This stage is left out of the page, for its size. The capture has it:{" "}
          <code>opblame show RUN {stage.name}</code>
        </p>
      )}
    </section>
  );
}
