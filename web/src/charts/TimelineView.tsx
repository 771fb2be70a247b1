/** What ran when, on each thread of the host and each stream of a device. */

import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { Lane, Range, Run, Timeline } from "../data";
import { ms, plural } from "../format";
import { stepOf, useFocus } from "../keys";
import { Details } from "../parts/Details";
import { Facts, Notice, useSize } from "../parts/pieces";
import { indexOf } from "../selection";
import { type Props, split } from "../state";
import { usePart } from "../unpack";
import type { Placing } from "./Scatter";
import { roundTicks } from "./scales";
import { Clipped, placing, useZoom, ZoomButtons, ZoomingChart } from "./zoom";

const [TOP, LANE, GAP] = [26, 34, 8];
const [NS_PER_MS, SHORTEST_NS] = [1e6, 1000];
const [LETTER, MIN_LABEL, MIN_WIDTH, REACH] = [6.2, 34, 3, 3];

/** An event, by its lane and its place in that. */
type Spot = [lane: number, index: number];

interface Piece {
  from: number;
  to: number;
  /** Its event, unless it stands for several that are too short to draw apart. */
  index: number | null;
  isChosen: boolean;
}

const endOf = (lane: Lane, index: number) => lane.starts[index] + lane.lengths[index];

function piecesOf(lane: Lane, range: Range, x: Placing, isChosen: (index: number) => boolean): Piece[] {
  const pieces: Piece[] = [];
  const lastOf: (Piece | undefined)[] = [];
  for (let index = 0; index < lane.starts.length && lane.starts[index] <= range[1]; index++) {
    if (endOf(lane, index) < range[0]) continue;
    const [from, to] = [x(Math.max(lane.starts[index], range[0])), x(Math.min(endOf(lane, index), range[1]))];
    const chosen = isChosen(index);
    const last = lastOf[Number(chosen)];
    if (to - from < MIN_WIDTH && last?.index === null && from - last.to < 1) last.to = Math.max(last.to, to);
    else {
      const piece = { from, to, index: to - from < MIN_WIDTH ? null : index, isChosen: chosen };
      pieces.push(piece);
      lastOf[Number(chosen)] = piece;
    }
  }
  return pieces.sort((a, b) => Number(a.isChosen) - Number(b.isChosen));
}

/** The event that has the moment, or else the nearest one. */
function nearest(lane: Lane, moment: number): { index: number; distance: number } {
  const after = lane.starts.findIndex((start) => start > moment);
  const before = (after < 0 ? lane.starts.length : after) - 1;
  const behind = before < 0 ? Number.POSITIVE_INFINITY : Math.max(0, moment - endOf(lane, before));
  const ahead = after < 0 ? Number.POSITIVE_INFINITY : lane.starts[after] - moment;
  return behind <= ahead ? { index: before, distance: behind } : { index: after, distance: ahead };
}

function nameOf(run: Run, timeline: Timeline, [lane, index]: Spot): string {
  const item = timeline.lanes[lane].items[index];
  if (timeline.lanes[lane].kind === "host") return timeline.names[item];
  return indexOf(run).launches.get(item)?.name ?? `launch:${item}`;
}

/** An event's name, or else its type, as far as that fits. */
function labelOf(run: Run, timeline: Timeline, spot: Spot, room: number): string {
  const most = Math.floor((room - 8) / LETTER);
  const name = nameOf(run, timeline, spot);
  if (name.length <= most) return name;
  const { kind, items } = timeline.lanes[spot[0]];
  const node = kind === "launches" ? indexOf(run).launches.get(items[spot[1]])?.nodes[0] : undefined;
  const short = (run.nodes?.types[node ?? -1] ?? name).replace(/^\w+::/, "");
  return short.length <= most ? short : `${short.slice(0, most - 1)}…`;
}

/** The middle of as much of an event as is in the range, or of all of it if none is. */
function middleOf(lane: Lane, index: number, [from, to]: Range): number {
  const [start, end] = [lane.starts[index], endOf(lane, index)];
  return end < from || start > to ? (start + end) / 2 : (Math.max(start, from) + Math.min(end, to)) / 2;
}

function Tracks({ timeline, ...props }: Props & { timeline: Timeline }) {
  const { run, selection, select } = props;
  const { lanes } = timeline;
  const left = 2 * GAP + LETTER * Math.max(...lanes.map((lane) => lane.title.length));
  const [ref, { width }] = useSize<HTMLDivElement>();
  const [hovered, setHovered] = useState<Spot>();
  useFocus(ref);
  const whole = useMemo((): Range => {
    const ends = lanes.map((lane) =>
      lane.starts.reduce((most, _, index) => Math.max(most, endOf(lane, index)), 0),
    );
    return [Math.min(...lanes.map((lane) => lane.starts[0])), Math.max(...ends)];
  }, [lanes]);
  const launches = useMemo(() => new Set(selection.rows.map((row) => row.launch)), [selection]);
  const [kind, rest] = split(selection.at);
  const stated = rest.split(".").map(Number) as Spot;
  const current = kind === "event" && lanes[stated[0]]?.starts[stated[1]] !== undefined ? stated : undefined;
  const isChosen = (lane: number, index: number) =>
    lanes[lane].kind === "launches"
      ? launches.has(lanes[lane].items[index])
      : current?.join() === `${lane},${index}`;
  const firstChosen = useMemo(() => {
    const spots = lanes.map(
      (lane, number): Spot => [number, lane.items.findIndex((_, index) => isChosen(number, index))],
    );
    return spots.find(([, index]) => index >= 0);
  }, [selection]);
  const spot = current ?? firstChosen;
  const zoom = useZoom("span", whole, SHORTEST_NS, spot && middleOf(lanes[spot[0]], spot[1], whole));
  const middle = spot && middleOf(lanes[spot[0]], spot[1], zoom.range);
  useLayoutEffect(() => {
    if (middle !== undefined) zoom.reveal(middle);
  }, [selection.key]);

  const x = placing(zoom, left, width);
  const choose = ([lane, index]: Spot) => {
    const row =
      lanes[lane].kind === "launches" ? indexOf(run).launches.get(lanes[lane].items[index]) : undefined;
    select({ at: `event:${lane}.${index}`, of: row && `launch:${row.launch}`, nodes: row?.nodes });
  };
  const under = (moment: number, y: number): Spot | undefined => {
    const lane = Math.floor((y - TOP) / (LANE + GAP));
    const found = lanes[lane] && nearest(lanes[lane], moment);
    return found && x(moment + found.distance) - x(moment) <= REACH ? [lane, found.index] : undefined;
  };
  const press = (event: KeyboardEvent) => {
    const step = stepOf(event);
    if (!step || event.shiftKey) return;
    event.preventDefault();
    const isSideways = event.key === "ArrowLeft" || event.key === "ArrowRight";
    if (!spot || middle === undefined) choose([0, nearest(lanes[0], zoom.range[0]).index]);
    else if (isSideways && lanes[spot[0]].starts[spot[1] + step] !== undefined)
      choose([spot[0], spot[1] + step]);
    else if (!isSideways && lanes[spot[0] + step])
      choose([spot[0] + step, nearest(lanes[spot[0] + step], middle).index]);
  };
  const drawn = useMemo(
    () =>
      lanes.map((lane, number) => (
        <g key={number} class={`lane ${lane.kind}`} transform={`translate(0 ${TOP + number * (LANE + GAP)})`}>
          {piecesOf(lane, zoom.range, x, (index) => isChosen(number, index)).map(
            ({ from, to, index, isChosen }, key) => (
              <g key={key} class={`event ${isChosen ? "chosen" : ""} ${index === null ? "many" : ""}`}>
                <rect x={from} width={Math.max(to - from, isChosen ? 1.5 : 0.5)} height={LANE} />
                {index !== null && to - from >= MIN_LABEL && (
                  <text x={from + 4} y={LANE / 2} dy="0.32em">
                    {labelOf(run, timeline, [number, index], to - from)}
                  </text>
                )}
              </g>
            ),
          )}
        </g>
      )),
    [width, ...zoom.range, selection],
  );
  const timesOf = ([lane, index]: Spot) => ({
    start: `${(lanes[lane].starts[index] / NS_PER_MS).toFixed(3)} ms`,
    length: `${ms(lanes[lane].lengths[index] / NS_PER_MS)} ms`,
  });
  const height = TOP + lanes.length * (LANE + GAP);
  const events = lanes.reduce((sum, lane) => sum + lane.starts.length, 0);
  return (
    <>
      <div class="column">
        <div class="toolbar">
          <ZoomButtons zoom={zoom} />
          <span class="dim cut grow">Drag to zoom into a stretch, or use Ctrl and the wheel.</span>
        </div>
        {!selection.isEmpty && !spot && <Notice>The selection did not run in this stretch of time.</Notice>}
        <div class="sheet tight">
          <h1>Timeline</h1>
          <p class="dim">{`${timeline.caption} It has ${plural(events, "event")}.`}</p>
          <div class="card">
            <div
              ref={ref}
              class="tracks"
              role="application"
              aria-label="Timeline"
              tabIndex={0}
              onKeyDown={press}
            >
              <ZoomingChart
                zoom={zoom}
                label="Events over time"
                left={left}
                width={width}
                height={height}
                pick={(moment, y) => {
                  const found = under(moment, y);
                  if (found) choose(found);
                }}
                hover={(moment, y) => setHovered(moment === null ? undefined : under(moment, y))}
              >
                {roundTicks(zoom.range, Math.max(2, (width - left) / 120)).map((moment) => (
                  <g key={moment} transform={`translate(${x(moment)} 0)`}>
                    <line class="axis" y1={4} y2={height} />
                    {x(moment) < width - 60 && <text x={4} y={14}>{`${moment / NS_PER_MS} ms`}</text>}
                  </g>
                ))}
                {lanes.map((lane, number) => (
                  <text
                    key={number}
                    class="lane-title"
                    y={TOP + number * (LANE + GAP) + LANE / 2}
                    dy="0.32em"
                  >
                    {lane.title}
                  </text>
                ))}
                <Clipped left={left} width={width}>
                  {drawn}
                  {current && middle !== undefined && (
                    <path
                      class="cursor"
                      d={`M${x(middle) - 5} ${TOP + current[0] * (LANE + GAP) - 6}h10l-5 7z`}
                    />
                  )}
                </Clipped>
              </ZoomingChart>
            </div>
            <p class="cut caption">
              {hovered ? (
                <>
                  <b>{timesOf(hovered).length}</b> {nameOf(run, timeline, hovered)}
                </>
              ) : (
                "Point at an event for its name, and click to select it."
              )}
            </p>
          </div>
        </div>
      </div>
      <Details {...props}>
        {current && (
          <>
            <h3>{lanes[current[0]].kind === "host" ? nameOf(run, timeline, current) : "This call"}</h3>
            <Facts
              pairs={[
                ["track", lanes[current[0]].title],
                ["starts at", timesOf(current).start],
                ["takes", timesOf(current).length],
              ]}
            />
          </>
        )}
      </Details>
    </>
  );
}

export function TimelineView(props: Props) {
  const timeline = usePart<Timeline>(props.run.timeline);
  return timeline ? <Tracks {...props} timeline={timeline} /> : null;
}
