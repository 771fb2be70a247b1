/** Zooms and pans a chart along its horizontal axis. The address keeps the range in sight. */

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Range } from "../data";
import { stepOf, useKeys } from "../keys";
import { useSettings } from "../state";

const FACTOR = 2;
const MIN_DRAG = 5;

/** What the keys and the buttons of any view that zooms do. */
export interface ZoomSteps {
  zoomIn: () => void;
  zoomOut: () => void;
  fit: () => void;
}

export function useZoomKeys({ zoomIn, zoomOut, fit }: ZoomSteps): void {
  useKeys({ "+": zoomIn, "=": zoomIn, "-": zoomOut, "0": fit });
}

export interface Zoom extends ZoomSteps {
  range: Range;
  show: (range: Range, isStep?: boolean) => void;
  /** Shortens the range by that factor, around a value. */
  scale: (factor: number, around?: number) => void;
  /** Moves it by that part of its length. */
  pan: (part: number) => void;
  /** Moves it, if need be, until the value is in sight. */
  reveal: (value: number) => void;
}

/** Values are whole numbers, and the range is at least `shortest` long. The keys zoom around `focus`. */
export function useZoom(key: string, whole: Range, shortest: number, focus?: number): Zoom {
  const { get, set } = useSettings();
  const within = ([from, to]: Range): Range => {
    const length = Math.round(Math.min(Math.max(to - from, shortest), whole[1] - whole[0]));
    const start = Math.round(Math.max(whole[0], Math.min((from + to - length) / 2, whole[1] - length)));
    return [start, start + length];
  };
  const stated = get(key).split("_").map(Number);
  const range = stated.length === 2 && stated.every(Number.isFinite) ? within(stated as Range) : whole;
  const length = range[1] - range[0];
  const isWhole = ([from, to]: Range) => to - from >= whole[1] - whole[0];
  const isInSight = (value: number) => value >= range[0] && value <= range[1];
  const show: Zoom["show"] = (to, isStep) =>
    set({ [key]: !isWhole(within(to)) && within(to).join("_") }, isStep);
  const middle = focus !== undefined && isInSight(focus) ? focus : range[0] + length / 2;
  const zoom: Zoom = {
    range,
    show,
    scale: (factor, around = middle) =>
      show([around + (range[0] - around) / factor, around + (range[1] - around) / factor], true),
    pan: (part) => show([range[0] + part * length, range[1] + part * length], true),
    reveal: (value) => isInSight(value) || show([value - length / 2, value + length / 2], true),
    zoomIn: () => zoom.scale(FACTOR),
    zoomOut: () => zoom.scale(1 / FACTOR),
    fit: () => show(whole),
  };
  useZoomKeys(zoom);
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent) => {
      const isSideways = event.key === "ArrowLeft" || event.key === "ArrowRight";
      if (event.shiftKey && isSideways && !(event.target instanceof HTMLInputElement))
        zoom.pan(stepOf(event) / 4);
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
  return zoom;
}

export function ZoomButtons({ zoom, isAtTop }: { zoom: ZoomSteps; isAtTop?: boolean }) {
  return (
    <span class="switch">
      <button type="button" aria-label="Zoom out" disabled={isAtTop} onClick={zoom.zoomOut}>
        −
      </button>
      <button type="button" aria-label="Zoom in" onClick={zoom.zoomIn}>
        +
      </button>
      <button type="button" onClick={zoom.fit}>
        Fit
      </button>
    </span>
  );
}

/** Where a value lies in a chart whose plot goes from `left` to `width`. */
export const placing =
  ({ range: [from, to] }: Zoom, left: number, width: number) =>
  (value: number) =>
    left + ((width - left) * (value - from)) / (to - from || 1);

interface Props {
  zoom: Zoom;
  label: string;
  left: number;
  width: number;
  height: number;
  /** Gets the value and the height under the pointer. */
  pick?: (value: number, y: number) => void;
  hover?: (value: number | null, y: number) => void;
  children: ComponentChildren;
}

/** A chart in which a drag chooses a range, Ctrl and the wheel zoom, and a sideways wheel pans. */
export function ZoomingChart({ zoom, label, left, width, height, pick, hover, children }: Props) {
  const ref = useRef<SVGSVGElement>(null);
  const [brush, setBrush] = useState<Range>();
  const [from, to] = zoom.range;
  const pointOf = ({ clientX, clientY }: MouseEvent) => {
    const box = (ref.current as Element).getBoundingClientRect();
    return { x: Math.max(left, Math.min(width, clientX - box.left)), y: clientY - box.top };
  };
  const valueAt = (x: number) => from + ((x - left) * (to - from)) / (width - left);
  const drag = (down: PointerEvent) => {
    const start = pointOf(down);
    const done = new AbortController();
    const stretch = (event: PointerEvent) => [start.x, pointOf(event).x].sort((a, b) => a - b) as Range;
    const end = (event: PointerEvent) => {
      const [first, last] = stretch(event);
      done.abort();
      setBrush(undefined);
      if (event.type === "pointercancel") return;
      if (last - first >= MIN_DRAG) zoom.show([valueAt(first), valueAt(last)]);
      else pick?.(valueAt(start.x), start.y);
    };
    addEventListener("pointermove", (event) => setBrush(stretch(event)), done);
    addEventListener("pointerup", end, done);
    addEventListener("pointercancel", end, done);
  };
  const wheel = (event: WheelEvent) => {
    const isZoom = event.ctrlKey || event.metaKey;
    if (!isZoom && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    if (isZoom)
      zoom.scale(2 ** (-Math.max(-60, Math.min(60, event.deltaY)) / 100), valueAt(pointOf(event).x));
    else zoom.pan(event.deltaX / (width - left));
  };
  return (
    <svg
      ref={ref}
      class="chart zooming"
      width={width}
      height={height}
      role="img"
      aria-label={label}
      onPointerDown={(event) => event.button === 0 && drag(event)}
      onPointerMove={(event) => hover?.(valueAt(pointOf(event).x), pointOf(event).y)}
      onPointerLeave={() => hover?.(null, 0)}
      onWheel={wheel}
    >
      {width > left && children}
      {brush && <rect class="brush" x={brush[0]} width={brush[1] - brush[0]} y={0} height={height} />}
    </svg>
  );
}

/** Draws its children only over the plot. */
export function Clipped({
  left,
  width,
  children,
}: {
  left: number;
  width: number;
  children: ComponentChildren;
}) {
  return (
    <>
      <clipPath id="plot">
        <rect x={left} width={width - left} height="100%" />
      </clipPath>
      <g clip-path="url(#plot)">{children}</g>
    </>
  );
}
