import { useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { packNumbers, unpackNumbers } from "../address";
import { useZoomKeys, ZoomButtons } from "../charts/zoom";
import type { Box, Tree } from "../data";
import { useFocus, useKeys } from "../keys";
import { Details } from "../parts/Details";
import { Notice } from "../parts/pieces";
import type { Selection } from "../selection";
import { numberIn, type Props, type Words } from "../state";
import { usePart } from "../unpack";
import { Camera } from "./camera";
import { BoxFacts, EdgeFacts, edgesOf } from "./facts";
import { Layouts, type Rectangle, ROOT } from "./layout";
import { type Drawing, Scope } from "./Scope";

const COLOURS = 6;
const READABLE = 0.55;
const [PAN_STEP, ZOOM_STEP] = [120, 1.3];
const ARROWS: Record<string, [right: number, down: number]> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};
const made = new WeakMap<Tree, Layouts>();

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

/** The box that was chosen, or else the ops of the selection's launches, or else those of its nodes. */
function boxesOf({ boxes }: Tree, { at, launches, chosen }: Selection): number[] {
  const tests: ((box: Box) => unknown)[] = [
    (box) => box.id === at,
    (box) => launches && box.launches?.some((launch) => launches.has(launch)),
    (box) => box.nodes.some((node) => chosen.has(node)),
  ];
  for (const test of tests) {
    const found = [...boxes.keys()].filter((index) => test(boxes[index]));
    if (found.length) return found.sort((a, b) => boxes[b].ms - boxes[a].ms);
  }
  return [];
}

/** The address has only the scopes that are not as they are at first. */
function wordsOf({ boxes }: Tree, open: Set<number>): Words {
  const changed = (isOpen: boolean) =>
    packNumbers([...boxes.keys()].filter((box) => open.has(box) === isOpen && boxes[box].open !== isOpen));
  return { open: changed(true), shut: changed(false) };
}

function Picture({ tree, stage, ...props }: Props & { tree: Tree; stage: string }) {
  const { run, selection, get, set, select } = props;
  const layouts = made.get(tree) ?? new Layouts(tree);
  made.set(tree, layouts);
  const [frame, scene] = [useRef<HTMLDivElement>(null), useRef<SVGGElement>(null)];
  const camera = useRef<Camera>(null);
  const anchor = useRef<[number, Rectangle]>(null);
  useFocus(frame);

  const selected = useMemo(() => boxesOf(tree, selection), [tree, selection]);
  const edge = numberIn(selection.at, "edge");
  const wire = tree.edges[edge];
  const first = edge < 0 ? selected[0] : undefined;
  // The scopes around the selection are always open. To close one selects it.
  const inner = wire ? wire.source : first;
  const open = useMemo(() => {
    const [opened, shut] = ["open", "shut"].map((key) => new Set(unpackNumbers(get(key), tree.boxes.length)));
    const isOpen = (box: Box, index: number) =>
      box.kind === "scope" && (opened.has(index) || (box.open && !shut.has(index)));
    const stated = tree.boxes.flatMap((box, index) => (isOpen(box, index) ? index : []));
    return new Set([...stated, ...(inner === undefined ? [] : layouts.ancestors(inner))]);
  }, [get("open"), get("shut"), inner]);
  const whole = () => ({ ...layouts.of(ROOT, open), x: 0, y: 0 });
  const fit = () => camera.current?.centre(whole(), camera.current.fitting(whole()));
  const isShown = (box: number) => layouts.ancestors(box).every((scope) => open.has(scope));
  const placeOfSelection = () => {
    if (wire) return layouts.placeOfEdge(edge, open);
    const place = first === undefined ? undefined : layouts.place(first, open);
    // An open scope may be larger than the screen, and its title stands for it.
    return place && { ...place, width: Math.min(place.width, 300), height: Math.min(place.height, 60) };
  };

  useLayoutEffect(() => {
    camera.current = new Camera(frame.current as HTMLElement, scene.current as SVGGElement);
    const shut = [...tree.boxes.keys()].filter((box) => !open.has(box) && isShown(box));
    const slowest = shut.reduce((a, b) => (tree.boxes[b].ms > tree.boxes[a].ms ? b : a), shut[0]);
    if (camera.current.fitting(whole()) >= READABLE || slowest === undefined) fit();
    else camera.current.centre(placeOfSelection() ?? layouts.place(slowest, open), 0.9);
  }, []);
  useLayoutEffect(() => {
    if (anchor.current) camera.current?.follow(anchor.current[1], layouts.place(anchor.current[0], open));
    anchor.current = null;
  }, [open]);
  useLayoutEffect(() => {
    const place = placeOfSelection();
    if (place) camera.current?.reveal(place);
  }, [first, edge]);

  const choose = (index: number, scopes = open) => {
    const { id, nodes } = tree.boxes[index];
    const launches = tree.boxes[index].launches ?? [];
    const isOneLaunch =
      stage !== "source" && launches.length === 1 && run.rows.some((row) => row.launch === launches[0]);
    select({ at: id, nodes, of: isOneLaunch ? `launch:${launches[0]}` : "" }, wordsOf(tree, scopes));
  };
  /** The edges that the key goes through are those of the box that was selected last. */
  const pivot = useRef(0);
  pivot.current =
    first ?? (wire && !edgesOf(tree, pivot.current).includes(edge) ? wire.ends[0][0] : pivot.current);
  const chooseEdge = (index: number) =>
    select(
      { at: `edge:${index}`, nodes: tree.boxes[tree.edges[index].ends[0][0]].nodes },
      wordsOf(tree, open),
    );
  const nextEdge = (step: number) => () => {
    const own = wire || first !== undefined ? edgesOf(tree, pivot.current) : [];
    const next = own.at((wire ? own.indexOf(edge) + step : Math.min(step, 0)) % own.length);
    if (next !== undefined) chooseEdge(next);
  };
  const toggle = (scope: number) => {
    anchor.current = [scope, layouts.place(scope, open)];
    const scopes = new Set(open.has(scope) ? [...open].filter((each) => each !== scope) : [...open, scope]);
    if (inner !== undefined && layouts.ancestors(inner).includes(scope)) choose(scope, scopes);
    else set(wordsOf(tree, scopes));
  };
  const click = (event: MouseEvent) => {
    const { box, edge: line } =
      (event.target as Element).closest<SVGElement>("[data-box], [data-edge]")?.dataset ?? {};
    if (!camera.current?.takesClick()) return;
    if (line) chooseEdge(+line);
    else if (box && tree.boxes[+box].kind === "scope") toggle(+box);
    else if (box) choose(+box);
  };
  const press = (event: KeyboardEvent) => {
    const [right, down] = ARROWS[event.key] ?? [0, 0];
    const shown = [...tree.boxes.keys()].filter(isShown);
    // From an edge, the arrows lead to its ends.
    const next = wire
      ? wire.ends[0][Number(right + down > 0)]
      : shown[shown.indexOf(first ?? -1) + right + down];
    if ((right || down) && event.shiftKey) camera.current?.pan(-PAN_STEP * right, -PAN_STEP * down);
    else if ((right || down) && next !== undefined) choose(next);
    else if (event.key === "Enter" && first !== undefined && tree.boxes[first].kind === "scope")
      toggle(first);
    else return;
    event.preventDefault();
  };
  const zoom = {
    zoomIn: () => camera.current?.zoom(ZOOM_STEP),
    zoomOut: () => camera.current?.zoom(1 / ZOOM_STEP),
    fit,
  };
  useZoomKeys(zoom);
  useKeys({ e: nextEdge(1), E: nextEdge(-1) });

  const fixed = useMemo(() => measures(tree), [tree]);
  const marked = new Set(
    edge < 0
      ? selected.flatMap((box) => [box, ...layouts.ancestors(box).filter((scope) => !open.has(scope))])
      : [],
  );
  const showGraph = (graph: string) =>
    select({ at: selection.subject, nodes: selection.nodes }, { graph, open: "", shut: "" });
  const showBuffer = () =>
    select({ at: `buffer:${wire.buffer}`, nodes: selection.nodes }, { view: "memory" });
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
                  onClick={() => showGraph(each.stage)}
                >
                  {each.stage === "source" ? "Source" : "Optimised"}
                </button>
              ))}
            </span>
          )}
          <ZoomButtons zoom={zoom} />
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
        {get("graph") && get("graph") !== stage && (
          <Notice>{`This run has no graph of ${get("graph")}.`}</Notice>
        )}
        {!selection.isEmpty && inner === undefined && (
          <Notice>This graph has nothing of the selection.</Notice>
        )}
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
          <EdgeFacts tree={tree} edge={wire} choose={choose} showBuffer={showBuffer} />
        ) : (
          first !== undefined && <BoxFacts tree={tree} index={first} total={run.total_ms} choose={choose} />
        )}
      </Details>
    </>
  );
}

export function GraphView(props: Props) {
  const { graphs } = props.run;
  const { stage, part } = graphs.find((each) => each.stage === props.get("graph")) ?? graphs[0];
  const tree = usePart<Tree>(part);
  return tree ? <Picture key={part} {...props} tree={tree} stage={stage} /> : null;
}
