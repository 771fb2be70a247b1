/** An icicle chart: each scope as wide as its time, above the scopes and the launches in it. */

import { useLayoutEffect, useMemo } from "preact/hooks";
import type { Scopes } from "../data";
import { ms, share } from "../format";
import { stepOf, useFocus } from "../keys";
import { Details } from "../parts/Details";
import { Notice, useSize } from "../parts/pieces";
import { hasLaunch, ofLaunch } from "../selection";
import type { Props } from "../state";
import { ancestorsOf, type Branch, cellsOf, NO_SCOPE, treeOf } from "./icicle";
import { useZoomKeys, ZoomButtons } from "./zoom";

const [ROW, MIN_WIDTH, MIN_LABEL] = [44, 2, 30];

export function ScopesView(props: Props) {
  const { run, selection, get, set, select } = props;
  const [ref, { width }] = useSize<HTMLDivElement>();
  useFocus(ref);
  const [root, byId] = useMemo(() => treeOf(run, run.scopes as Scopes), [run]);
  const stated = byId.get(get("zoom"));
  const top = stated?.ms ? stated : root;
  const cells = useMemo(() => cellsOf(top, MIN_WIDTH / (width || 1)), [top, width]);
  const isChosen = (branch: Branch) =>
    byId.has(selection.subject)
      ? branch.id === selection.subject
      : branch.row && hasLaunch(selection, branch.row);
  const slowest = selection.rows.at(0);
  const current = byId.get(selection.subject) ?? byId.get(`launch:${slowest?.launch}`);
  useLayoutEffect(() => {
    if (!width || !current?.ms || cells.some((cell) => cell.branch === current)) return;
    const wideEnough = ancestorsOf(current).find((branch) => (width * current.ms) / branch.ms >= MIN_LABEL);
    set({ zoom: (wideEnough ?? current).id }, true);
  }, [selection.key, width > 0]);

  const choose = (branch?: Branch) => {
    if (branch?.row) select(ofLaunch(branch.row));
    else if (branch?.id === NO_SCOPE) choose(branch.children[0]);
    else if (branch) select({ at: branch.id });
  };
  const zoomTo = (branch = root) => set({ zoom: branch.id });
  const zoomIn = () => zoomTo(current?.row ? current.parent : (current ?? top.children[0]));
  const zoom = { zoomIn, zoomOut: () => zoomTo(top.parent), fit: () => zoomTo() };
  useZoomKeys(zoom);
  const press = (event: KeyboardEvent) => {
    const siblings = current?.parent?.children ?? [];
    if (event.key === "Enter") zoomIn();
    else if (!stepOf(event)) return;
    else if (!current) choose(top.children[0]);
    else if (event.key === "ArrowDown") choose(current.children[0]);
    else if (event.key === "ArrowUp") choose(current.parent?.id === NO_SCOPE ? root : current.parent);
    else choose(siblings[siblings.indexOf(current) + stepOf(event)]);
    event.preventDefault();
  };
  const depth = cells.reduce((most, cell) => Math.max(most, cell.depth), 0);
  return (
    <>
      <div class="column">
        <div class="toolbar">
          <ZoomButtons zoom={zoom} isAtTop={top === root} />
          <span class="dim cut grow">Click to select, and double-click to give a scope the whole width.</span>
        </div>
        {!selection.isEmpty && !current?.ms && <Notice>The selection has no time.</Notice>}
        {get("zoom") && !stated && <Notice>{`There is no ${get("zoom")} to zoom into.`}</Notice>}
        <div class="sheet tight">
          <h1>Time by scope</h1>
          <p class="dim">
            A launch counts for the scope of its leading node. The slowest is on the left, and launches are
            orange. A gap is time outside any launch, or in parts too narrow to draw.
          </p>
          <div
            ref={ref}
            class="icicle"
            role="application"
            aria-label="Scopes"
            tabIndex={0}
            style={{ height: `${(depth + 1) * ROW}px` }}
            onKeyDown={press}
          >
            {cells.map(({ branch, depth, left, width: part }) => {
              const time = `${ms(branch.ms)} ms, ${share(branch.ms, run.total_ms)}`;
              return (
                // biome-ignore lint/a11y: the chart has the focus, and takes the keys
                <div
                  key={branch.id}
                  class={`cell ${branch.row ? "launch" : "scope"} ${isChosen(branch) ? "chosen" : ""}`}
                  style={{ left: `${100 * left}%`, width: `${100 * part}%`, top: `${depth * ROW}px` }}
                  title={`${branch.name}\n${time}`}
                  data-id={branch.id}
                  onClick={() => choose(branch)}
                  onDblClick={() => zoomTo(branch.row ? branch.parent : branch)}
                >
                  {part * width >= MIN_LABEL && (
                    <>
                      <b class="cut">{branch.label}</b>
                      <span class="cut">{part * width >= 110 ? time : share(branch.ms, run.total_ms)}</span>
                    </>
                  )}
                </div>
              );
            })}
          </div>
        </div>
      </div>
      <Details {...props} />
    </>
  );
}
