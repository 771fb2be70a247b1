/** Each launch's arithmetic rate against its operations per byte, under the machine's limits. */

import { useMemo } from "preact/hooks";
import type { Launch, Roofline } from "../data";
import { ms, share, tick } from "../format";
import { LaunchTable } from "../overview/LaunchTable";
import { Details } from "../parts/Details";
import { Card, Notice } from "../parts/pieces";
import { hasLaunch, indexOf, ofLaunch } from "../selection";
import type { Props } from "../state";
import { type Placing, type Point, Scatter } from "./Scatter";
import { type Axis, logAxis } from "./scales";

/** Further launches are too short to see, and there may be thousands. */
const MOST_POINTS = 600;

function Roofs({
  roofline,
  x,
  y,
  across,
  up,
}: {
  roofline: Roofline;
  x: Axis;
  y: Axis;
  across: Placing;
  up: Placing;
}) {
  const fastest = Math.max(0, ...roofline.memory.map(([, rate]) => rate));
  const highest = Math.max(0, ...roofline.arithmetic.map(([, rate]) => rate)) || y.ends[1];
  return (
    <g class="roofs">
      {roofline.arithmetic.map(([name, rate]) => {
        const start = across(Math.max(x.ends[0], fastest && rate / fastest));
        return (
          <g key={name}>
            <path d={`M${start} ${up(rate)}H${across(x.ends[1])}`} />
            <text x={start + 14} y={up(rate) - 5}>{`${name}: ${tick(rate)} GFLOP/s`}</text>
          </g>
        );
      })}
      {roofline.memory.map(([name, rate]) => {
        const [from, to] = [Math.max(x.ends[0], y.ends[0] / rate), Math.min(x.ends[1], highest / rate)];
        const [x1, y1, x2, y2] = [across(from), up(from * rate), across(to), up(to * rate)];
        const turn = `translate(${x1} ${y1}) rotate(${(Math.atan2(y2 - y1, x2 - x1) * 180) / Math.PI})`;
        return (
          from < to && (
            <g key={name}>
              <path d={`M${x1} ${y1}L${x2} ${y2}`} />
              <text transform={turn} x={8} y={-5}>{`${name}: ${tick(rate)} GB/s`}</text>
            </g>
          )
        );
      })}
    </g>
  );
}

export function RooflineView(props: Props) {
  const { run, selection, select } = props;
  const roofline = run.roofline as Roofline;
  const intensities = useMemo(() => new Map(roofline.points), [roofline]);
  const rows = useMemo(
    () => roofline.points.map(([launch]) => indexOf(run).launches.get(launch) as Launch),
    [run],
  );
  const drawn = rows.filter((row, place) => place < MOST_POINTS || hasLaunch(selection, row));
  const points = drawn.map(
    (row): Point => ({
      x: intensities.get(row.launch) ?? 0,
      y: row.gflop_s[1],
      radius: 2.5 + 9 * Math.sqrt(row.ms / rows[0].ms),
      kind: "time",
      title: `${row.name}\n${ms(row.ms)} ms, ${row.gflop_s[0]} GFLOP/s, ${row.gb_s[0]} GB/s`,
      isChosen: hasLaunch(selection, row),
      choose: () => select(ofLaunch(row)),
    }),
  );
  const highest = Math.max(0, ...roofline.arithmetic.map(([, rate]) => rate));
  const ridges = highest ? roofline.memory.map(([, rate]) => highest / rate) : [];
  const x = logAxis([...points.map((point) => point.x), ...ridges], "operations per byte");
  const y = logAxis(
    [...points.map((point) => point.y), ...roofline.arithmetic.map(([, rate]) => rate)],
    "GFLOP/s",
  );
  return (
    <>
      <div class="column">
        <div class="plot">
          <h1>Roofline</h1>
          <p class="dim">
            {`Launches with ${share(roofline.ms, run.total_ms)} of the time have known operations and bytes. `}
            {rows.length > MOST_POINTS && `The slowest ${MOST_POINTS} are drawn. `}A circle grows with its
            time. Memory limits one under a slope, and arithmetic one under a level roof.
          </p>
          <Scatter label="Roofline" points={points} x={x} y={y}>
            {(across, up) => <Roofs roofline={roofline} x={x} y={y} across={across} up={up} />}
          </Scatter>
        </div>
        <div class="sheet tight">
          <Card title="Launches">
            {!selection.isEmpty && !points.some((point) => point.isChosen) && (
              <Notice>The operations or the bytes of the selection are not known.</Notice>
            )}
            <LaunchTable {...props} rows={rows} />
          </Card>
        </div>
      </div>
      <Details {...props} />
    </>
  );
}
