import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { type Box, type Tree, usePart } from "../data";
import { count, ms, share, size, some, tensor } from "../format";
import { Details } from "../parts/Details";
import { Facts } from "../parts/pieces";
import { namesOf, type Props, split, useKeys } from "../state";
import { Camera } from "./camera";
import { Layouts, type Rectangle, ROOT } from "./layout";
import { type Drawing, Scope } from "./Scope";

const COLOURS = 6;
const READABLE = 0.55;
const STEP = 120;
const made = new WeakMap<Tree, { layouts: Layouts; open: Set<number> }>();

function measures(tree: Tree): Pick<Drawing, "hottest" | "largest" | "colours"> {
  const most = (values: number[]) => values.reduce((a, b) => Math.max(a, b), 1e-12);
  const slowest = (test: (box: Box) => boolean) => most(tree.boxes.filter(test).map((box) => box.ms));
  const writers = new Map<string, Set<number>>();
  for (const { buffer, ends } of tree.edges) {
    if (buffer) writers.set(buffer, (writers.get(buffer) ?? new Set()).add(ends[0][0]));
  }
  const shared = [...writers].filter(([, ops]) => ops.size > 1);
  return {
    hottest: { op: slowest((box) => box.kind === "op"), scope: slowest((box) => !box.open) },
    largest: most(tree.edges.map((edge) => edge.bytes ?? 0)),
    colours: new Map(shared.map(([buffer], index) => [buffer, index % COLOURS])),
  };
}

function Neighbours({
  tree,
  box,
  end,
  choose,
}: {
  tree: Tree;
  box: number;
  end: 0 | 1;
  choose: (box: number) => void;
}) {
  const found = new Set(
    tree.edges.flatMap((edge) => edge.ends.filter((ends) => ends[1 - end] === box).map((ends) => ends[end])),
  );
  return (
    <span class="links">
      {[...found].slice(0, 12).map((other) => (
        <button key={other} type="button" class="link" onClick={() => choose(other)}>
          {tree.boxes[other].name}
        </button>
      ))}
      {found.size > 12 && <span class="dim">and {count(found.size - 12)} more</span>}
      {!found.size && <span class="dim">no op</span>}
    </span>
  );
}

function Picture(props: Props & { tree: Tree; stage: string }) {
  const { run, state, chosen, update, tree, stage } = props;
  const kept = made.get(tree) ?? {
    layouts: new Layouts(tree),
    open: new Set(tree.boxes.flatMap((box, index) => (box.open ? index : []))),
  };
  made.set(tree, kept);
  const { layouts } = kept;
  const [, redraw] = useState(kept.open);
  const [frame, scene] = [useRef<HTMLDivElement>(null), useRef<SVGGElement>(null)];
  const camera = useRef<Camera>(null);
  const anchor = useRef<[number, Rectangle]>(null);

  const stated = tree.boxes.findIndex((box) => box.id === state.at);
  const edge = split(state.at)[0] === "edge" ? Number(split(state.at)[1]) : -1;
  const selected = useMemo(
    () =>
      stated >= 0
        ? [stated]
        : tree.boxes
            .flatMap((box, index) => (box.nodes.some((node) => chosen.has(node)) ? index : []))
            .sort((a, b) => tree.boxes[b].ms - tree.boxes[a].ms),
    [tree, stated, chosen],
  );
  const first = edge < 0 ? selected[0] : undefined;
  // A new selection opens the scopes around it, once: the user may close them again.
  useMemo(() => {
    const around = first === undefined ? [] : layouts.ancestors(first);
    if (around.some((scope) => !kept.open.has(scope))) kept.open = new Set([...kept.open, ...around]);
  }, [first, layouts, kept]);
  const { open } = kept;
  const whole = () => ({ ...layouts.of(ROOT, kept.open), x: 0, y: 0 });
  const fit = () => camera.current?.centre(whole(), camera.current.fitting(whole()));
  const isShown = (box: number) => layouts.ancestors(box).every((scope) => open.has(scope));

  useLayoutEffect(() => {
    camera.current = new Camera(frame.current as HTMLElement, scene.current as SVGGElement);
    const shut = [...tree.boxes.keys()].filter((box) => !open.has(box) && isShown(box));
    const start = first ?? shut.reduce((a, b) => (tree.boxes[b].ms > tree.boxes[a].ms ? b : a), shut[0]);
    if (camera.current.fitting(whole()) >= READABLE || start === undefined) fit();
    else camera.current.centre(layouts.place(start, open), 0.9);
  }, []);
  useLayoutEffect(() => {
    if (anchor.current) camera.current?.follow(anchor.current[1], layouts.place(anchor.current[0], open));
    anchor.current = null;
  }, [open, layouts]);
  useLayoutEffect(() => {
    if (first !== undefined && !open.has(first) && isShown(first))
      camera.current?.reveal(layouts.place(first, open));
  }, [first]);

  const choose = (index: number) =>
    update({ at: tree.boxes[index].id, nodes: namesOf(run, tree.boxes[index].nodes) });
  const toggle = (scope: number) => {
    anchor.current = [scope, layouts.place(scope, open)];
    kept.open = new Set(open.has(scope) ? [...open].filter((each) => each !== scope) : [...open, scope]);
    redraw(kept.open);
  };
  const click = (event: MouseEvent) => {
    const { box, edge: line } =
      (event.target as Element).closest<SVGElement>("[data-box], [data-edge]")?.dataset ?? {};
    if (!camera.current?.takesClick()) return;
    if (line)
      update({ at: `edge:${line}`, nodes: namesOf(run, tree.boxes[tree.edges[+line].ends[0][0]].nodes) });
    else if (box && tree.boxes[+box].kind === "scope") toggle(+box);
    else if (box) choose(+box);
  };
  const press = (event: KeyboardEvent) => {
    const [right, down] = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[
      event.key
    ] ?? [0, 0];
    const shown = [...tree.boxes.keys()].filter(isShown);
    const next = shown[shown.indexOf(first ?? -1) + right + down];
    if ((right || down) && event.shiftKey) camera.current?.pan(-STEP * right, -STEP * down);
    else if ((right || down) && next !== undefined) choose(next);
    else if (event.key === "Enter" && first !== undefined && tree.boxes[first].kind === "scope")
      toggle(first);
    else return;
    event.preventDefault();
  };
  const zoom = (factor: number) => () => camera.current?.zoom(factor);
  useKeys({ "+": zoom(1.3), "=": zoom(1.3), "-": zoom(1 / 1.3), "0": fit });

  const fixed = useMemo(() => measures(tree), [tree]);
  const marked = new Set(edge < 0 ? selected.flatMap((box) => [box, ...layouts.ancestors(box)]) : []);
  const box = first === undefined ? undefined : tree.boxes[first];
  const wire = tree.edges[edge];
  return (
    <>
      <div class="column">
        <div class="toolbar">
          {run.graphs.length > 1 && (
            <span class="switch">
              {run.graphs.map((each) => (
                <button
                  key={each.stage}
                  type="button"
                  aria-pressed={each.stage === stage}
                  onClick={() => update({ graph: each.stage, at: "" })}
                >
                  {each.stage === "source" ? "Source" : "Optimised"}
                </button>
              ))}
            </span>
          )}
          <span class="switch">
            <button type="button" aria-label="Zoom out" onClick={zoom(1 / 1.3)}>
              −
            </button>
            <button type="button" aria-label="Zoom in" onClick={zoom(1.3)}>
              +
            </button>
            <button type="button" onClick={fit}>
              Fit
            </button>
          </span>
          <span class="dim cut grow">
            {fixed.colours.size > 0 && "Edges of one colour share a buffer. "}
            Drag to pan, Ctrl and scroll to zoom, click a scope to open or close it.
          </span>
          {run.total_ms > 0 && (
            <span class="legend dim">
              0 <i class="ramp" /> slowest
            </span>
          )}
        </div>
        <div
          ref={frame}
          class="canvas"
          role="application"
          aria-label="Graph"
          tabIndex={0}
          onClick={click}
          onKeyDown={press}
        >
          <svg width="100%" height="100%" role="img" aria-label={`The graph of stage ${stage}`}>
            <marker
              id="arrow"
              viewBox="0 0 8 8"
              refX={7}
              refY={4}
              markerWidth={9}
              markerHeight={9}
              markerUnits="userSpaceOnUse"
              orient="auto"
            >
              <path d="M0 0L8 4L0 8z" />
            </marker>
            <g ref={scene}>
              <Scope drawing={{ ...fixed, layouts, open, marked, edge, total: run.total_ms }} scope={ROOT} />
            </g>
          </svg>
        </div>
      </div>
      <Details {...props}>
        {wire ? (
          <>
            <h3>Edge</h3>
            <Facts
              pairs={[
                ["tensors", some(wire.tensors, 8)],
                ["type", tensor(wire)],
                ["size", wire.bytes !== null && size(wire.bytes)],
                ["to", some(wire.ends.map(([, target]) => tree.boxes[target].name))],
                [
                  "buffer",
                  wire.buffer && (
                    <button
                      key="b"
                      type="button"
                      class="link"
                      onClick={() => update({ view: "memory", at: `buffer:${wire.buffer}` })}
                    >
                      {wire.buffer}
                    </button>
                  ),
                ],
              ]}
            />
          </>
        ) : (
          box &&
          first !== undefined && (
            <>
              <h3>{box.kind === "op" ? `Its op, ${box.id}` : `${box.kind} ${box.name}`}</h3>
              <Facts
                pairs={[
                  ["time", box.ms > 0 && `${ms(box.ms)} ms, ${share(box.ms, run.total_ms)}`],
                  ["basis", box.basis],
                  ...Object.entries(box.details),
                  [
                    "reads",
                    box.kind !== "scope" && (
                      <Neighbours key="r" tree={tree} box={first} end={0} choose={choose} />
                    ),
                  ],
                  [
                    "feeds",
                    box.kind !== "scope" && (
                      <Neighbours key="f" tree={tree} box={first} end={1} choose={choose} />
                    ),
                  ],
                ]}
              />
            </>
          )
        )}
      </Details>
    </>
  );
}

export function GraphView(props: Props) {
  const { graphs } = props.run;
  const { stage, part } = graphs.find((each) => each.stage === props.state.graph) ?? graphs[0];
  const tree = usePart<Tree>(part);
  return tree ? <Picture key={part} {...props} tree={tree} stage={stage} /> : null;
}
