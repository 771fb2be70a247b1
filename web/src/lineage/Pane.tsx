/** One stage's lines, of which only those in sight are drawn. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Listing, Loop, Stage } from "../data";
import { ms, plural, sentence } from "../format";
import { takeFocus, useKeys } from "../keys";
import { useSize } from "../parts/pieces";
import type { Props } from "../state";
import { useAsync, usePart } from "../unpack";
import { clicked, stepped } from "./following";
import { Gutter } from "./Gutter";
import { linked, type Place } from "./links";
import { isInLoop, type Marked, mark } from "./marks";
import { type Row, rowsOf } from "./rows";

const HEIGHT = 19;
const SPARE = 4;
const RELATIONS = ["", "own", "linked"];

export interface PaneProps extends Props {
  stage: Stage;
  /** The line that was clicked, in any pane. */
  place?: Place;
  mates: Set<number>;
  withChanges?: boolean;
  /** Whether the stage changed the followed node. */
  isStepOfNode?: boolean;
  /** The selection's, in the pane of instructions. It is null until the loops are unpacked. */
  loop?: Loop | null;
  isMain: boolean;
  children: ComponentChildren;
}

function Command({ run, selection, stage }: PaneProps) {
  const name = run.nodes?.names[selection.nodes[0]];
  const quoted = name && (/^[\w./:@-]+$/.test(name) ? name : `'${name.replaceAll("'", "'\\''")}'`);
  return <code>{`opblame show RUN ${stage.name}${quoted ? ` --node ${quoted} --diff` : ""}`}</code>;
}

/** Why a stage in the middle shows none of its lines: they would all be of other nodes. */
function absence(props: PaneProps, listing: Listing, marked: Marked): ComponentChildren {
  const { stage, selection, withChanges, isStepOfNode } = props;
  if (!selection.nodes.length || ["python", "source", "asm"].includes(stage.kind)) return null;
  const lacksChange = withChanges && isStepOfNode ? !marked.hasOwnChange : !marked.hasOwn;
  if (listing.numbers && isStepOfNode && lacksChange) {
    return (
      <>
        What this pass did to the selection is left out of the page, for its size. The capture has it:{" "}
        <Command {...props} />
      </>
    );
  }
  return !marked.hasOwn && "The page has no line of the selection in this stage.";
}

function Lines({ listing, ...props }: PaneProps & { listing: Listing }) {
  const {
    run,
    selection,
    get,
    select,
    stage,
    place,
    mates,
    withChanges = false,
    loop,
    isMain,
    children,
  } = props;
  const [ref, { height }] = useSize<HTMLDivElement>();
  const [top, setTop] = useState(0);
  const [insisted, setInsisted] = useState("");
  const last = useRef<Marked & { isFollowingLine: boolean }>(null);
  const onlyChosen = get("only") !== "";
  const current = place?.stage === stage ? place.line : 0;
  const fresh = useAsync(
    JSON.stringify([selection.key, withChanges, onlyChosen, loop === null]),
    async () => {
      const [rows, links] = await Promise.all([
        rowsOf(run, listing, withChanges),
        place ? linked(run, place, stage) : null,
      ]);
      const marked = mark(listing, rows, {
        selection,
        mates,
        links,
        current,
        loop,
        onlyChosen,
      });
      return { ...marked, isFollowingLine: links !== null && !listing.python };
    },
  );
  last.current = fresh ?? last.current;
  const marked = last.current;
  const whyAbsent = marked && insisted !== selection.key && absence(props, listing, marked);
  const rows = whyAbsent ? [] : marked?.rows;

  /** To scroll makes the browser lay the page out. So all panes draw first, and then scroll in one frame. */
  const scrollTo = (offset: number) => {
    const to = Math.max(0, Math.min(offset, (rows?.length ?? 0) * HEIGHT - height));
    setTop(to);
    requestAnimationFrame(() => ref.current?.scrollTo({ top: to }));
  };
  /** Shows a loop from its start, if its hottest line is then in sight. */
  const showRow = (index: number) => {
    const start =
      rows && isInLoop(loop, rows[index]?.line)
        ? rows.findIndex((row) => row.line === loop?.lines[0][0])
        : -1;
    const isNear = start >= 0 && (index - start + 3) * HEIGHT < height;
    scrollTo(isNear ? Math.max((start - 2) * HEIGHT, 0) : (index - Math.floor(height / HEIGHT / 3)) * HEIGHT);
  };
  const showLoop = () => loop && rows && showRow(rows.findIndex((row) => row.line === loop.hottest));
  useKeys(loop ? { h: showLoop } : {});
  const wasStep = useRef(false);
  useLayoutEffect(() => {
    if (!height || !fresh || loop === null) return;
    const at = fresh.best * HEIGHT - top;
    const isInSight = at >= 0 && at <= height - HEIGHT;
    // Under the arrow keys it moves by a line, and otherwise to where the eye is.
    if (fresh.best >= 0 && !isInSight && wasStep.current)
      scrollTo(fresh.best * HEIGHT - (at < 0 ? 0 : height - HEIGHT));
    else if (fresh.best >= 0 && !isInSight) showRow(fresh.best);
    wasStep.current = false;
  }, [fresh, height > 0]);
  useLayoutEffect(() => {
    const focused = document.activeElement;
    if (focused === document.body || (isMain && !focused?.closest(".stepper"))) takeFocus(ref.current);
  }, []);

  const press = (event: KeyboardEvent) => {
    if (!rows || !marked || (event.key !== "ArrowDown" && event.key !== "ArrowUp")) return;
    event.preventDefault();
    const at = rows.findIndex((row) => current > 0 && row.line === current);
    const isLine = (row: Row) => row.line > 0;
    let next =
      event.key === "ArrowDown" ? rows.slice(at + 1).find(isLine) : rows.slice(0, at).findLast(isLine);
    if (at < 0)
      next = rows.slice(selection.isEmpty ? Math.ceil(top / HEIGHT) : Math.max(marked.best, 0)).find(isLine);
    wasStep.current = true;
    if (next) select(stepped(stage, listing, next.line, selection, mates));
  };
  const widest = useMemo(
    () => rows?.reduce((most, row) => Math.max(most, row.text.length), 0) ?? 0,
    [marked?.rows, !whyAbsent],
  );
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
        onClick={() => row.line && select(clicked(stage, listing, row.line, selection))}
      >
        {marked && row.kind !== "heading" && (
          <Gutter {...props} row={row} listing={listing} marked={marked} />
        )}
        <span class="text">{row.text}</span>
      </div>
    );
  };
  // A launch's time does not follow from its lines', so a line that is followed has no total.
  const total = marked?.ownTotal && !marked.isFollowingLine ? `, ${ms(marked.ownTotal)} ms` : "";
  return (
    <section class="pane" aria-label={stage.name} aria-busy={!fresh || loop === null}>
      <div class="head">
        {children}
        {loop && (
          <button type="button" class="link cut" title={loop.text} onClick={showLoop}>
            {sentence(loop.noun)}
          </button>
        )}
        {marked && !selection.isEmpty && (
          <span class={`related ${marked.hasOwn ? "dim" : "none"}`}>
            {marked.hasOwn ? plural(marked.linked, "line") + total : "no line of the selection"}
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
            minWidth: widest ? `${widest + 32}ch` : undefined,
          }}
        >
          {rows?.slice(start, start + count).map(draw)}
        </div>
        {whyAbsent ? (
          <p class="blank" role="status">
            {whyAbsent}{" "}
            {!onlyChosen && (
              <button type="button" class="link block" onClick={() => setInsisted(selection.key)}>
                Show the lines that it has
              </button>
            )}
          </p>
        ) : (
          rows?.length === 0 && <p class="blank">This page has no line of the selection here.</p>
        )}
      </div>
    </section>
  );
}

export function Pane(props: PaneProps) {
  const { stage, children } = props;
  const listing = usePart<Listing>(stage.part);
  if (listing) return <Lines key={stage.name} {...props} listing={listing} />;
  return (
    <section class="pane" aria-label={stage.name} aria-busy={stage.part !== null}>
      <div class="head">{children}</div>
      {stage.part === null && (
        <p class="blank" role="status">
          This stage is left out of the page, for its size. The capture has it: <Command {...props} />
        </p>
      )}
    </section>
  );
}
