/** The panel below a comparison: one row's causes, and what each side ran for it. */

import { useLayoutEffect, useRef } from "preact/hooks";
import type { Change, Code, Launch, Listing, Run } from "../data";
import { ms, sentence } from "../format";
import { Heat } from "../lineage/Heat";
import { heatOf } from "../lineage/marks";
import { commonnessOf, FittedName } from "../parts/Name";
import { Some } from "../parts/pieces";
import { Splitter, useShare } from "../parts/Splitter";
import { rowsOf } from "../selection";
import type { Props } from "../state";
import { usePart } from "../unpack";

/** The dock's share of the height, in percent. */
const [WITH_LOOPS, WITHOUT_LOOPS] = [38, 24];
const [LAUNCHES, INSTRUCTIONS] = [3, 400];

function LoopOf({ run, row }: { run: Run; row: Launch }) {
  const code = usePart<Code>(run.code);
  const loop = code?.loops[code.loop_of_launch[row.launch]];
  const listing = usePart<Listing>(
    loop ? (run.stages.find((each) => each.kind === "asm")?.part ?? null) : null,
  );
  const frame = useRef<HTMLPreElement>(null);
  useLayoutEffect(() => {
    const hottest = frame.current?.querySelector<HTMLElement>(".hottest");
    if (frame.current && hottest)
      frame.current.scrollTop = hottest.offsetTop - frame.current.clientHeight / 3;
  }, [loop, listing]);
  if (!loop || !listing) return null;
  const heat = heatOf(listing, ([, , , launch]) => launch === row.launch);
  const lines = loop.lines.flatMap(([first, last]) =>
    Array.from({ length: last - first + 1 }, (_, at) => first + at),
  );
  const start = Math.max(0, lines.indexOf(loop.hottest) - INSTRUCTIONS / 2);
  const shown = lines.slice(start, start + INSTRUCTIONS);
  return (
    <>
      <p class="dim loop">
        {loop.text}
        {shown.length < lines.length && `; Lineage has more than these ${shown.length}`}
      </p>
      <pre ref={frame} tabIndex={0}>
        {shown.map((line) => (
          <div key={line} class={line === loop.hottest ? "hottest" : ""}>
            <span class="gutter">
              <Heat
                time={heat.own[line]}
                basis={heat.ownBasis[line]}
                scale={heat.ownHottest}
                total={run.total_ms}
              />
            </span>
            {listing.texts[line - 1]}
          </div>
        ))}
      </pre>
    </>
  );
}

function Kernels({ row, index, report, select }: Props & { row: Change; index: number }) {
  const [run, label, side] = [report.runs[index], "AB"[index], row.sides[index]];
  const launches = rowsOf(run, side.launches);
  const commonness = commonnessOf(launches.slice(0, LAUNCHES).map((each) => each.name));
  const view = run.views.includes("lineage") ? "lineage" : "overview";
  const open = () =>
    select({ at: `change:${report.changes?.rows.indexOf(row)}` }, { view, side: index ? "B" : "" });
  return (
    <div class="kernel">
      <h3>
        <span class="cut" title={run.title}>{`${label}, ${run.extent}: ${run.title}`}</span>
        {side.launches.length + side.nodes.length > 0 && (
          <button type="button" class="link" onClick={open}>
            {`${sentence(view)} of ${label}`}
          </button>
        )}
      </h3>
      <Some
        items={launches}
        most={LAUNCHES}
        draw={(launch) => (
          <p key={launch.launch} class="launch">
            <strong>{ms(launch.ms)} ms</strong>
            <code class="cut" title={launch.kernel ?? ""}>
              {launch.kernel}
            </code>
            <FittedName name={launch.name} commonness={commonness} />
          </p>
        )}
      />
      {!launches.length && (
        <p class="dim">
          {side.launches.length ? "Its launches are not in this page." : "No launch is known to run it."}
        </p>
      )}
      {launches.length > 0 && <LoopOf run={run} row={launches[0]} />}
    </div>
  );
}

export function Dock({ row, ...props }: Props & { row: Change }) {
  const dockShare = useShare(
    "dock",
    props.report.runs.some((run) => run.code !== null) ? WITH_LOOPS : WITHOUT_LOOPS,
  );
  const hasKernels = row.sides.some((side) => side.launches.length);
  return (
    <>
      {hasKernels && <Splitter name="dock" share={dockShare} side="below" />}
      <section class="dock" aria-label="Selection" style={hasKernels ? { height: `${dockShare}%` } : {}}>
        <h2>
          {row.name}{" "}
          <span class="verdict" data-verdict={row.verdict}>
            {row.verdict}
          </span>{" "}
          {row.interval_text && <span class="dim">{`interval ${row.interval_text}`}</span>}
        </h2>
        <p>{[...row.causes, row.why].flatMap((text) => (text ? sentence(text) : [])).join(" · ")}</p>
        {hasKernels && (
          <div key={row.name} class="sides">
            {[0, 1].map((index) => (
              <Kernels key={index} {...props} row={row} index={index} />
            ))}
          </div>
        )}
      </section>
    </>
  );
}
