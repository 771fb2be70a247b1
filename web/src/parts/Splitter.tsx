/** The border between two panels, which a drag or the arrow keys move. The address keeps their sizes. */

import { stepOf } from "../keys";
import { useSettings } from "../state";

const [MIN_SHARE, MAX_SHARE, KEY_STEP] = [8, 85, 2];

/** A panel's share of the room, in percent. */
export function useShare(name: string, usual: number): number {
  const stated = Number(useSettings().get(`size.${name}`));
  return stated >= MIN_SHARE && stated <= MAX_SHARE ? stated : usual;
}

interface Props {
  /** Of the panel that it sizes. */
  name: string;
  share: number;
  /** Where that panel lies. */
  side: "left" | "right" | "above" | "below";
}

export function Splitter({ name, share, side }: Props) {
  const { set } = useSettings();
  const isUpright = side === "left" || side === "right";
  const sign = side === "left" || side === "above" ? 1 : -1;
  const resize = (by: number) => {
    const clamped = Math.max(MIN_SHARE, Math.min(MAX_SHARE, share + sign * by));
    set({ [`size.${name}`]: clamped.toFixed(1) }, true);
  };
  const drag = (start: PointerEvent) => {
    const whole = ((start.currentTarget as Element).parentElement as Element).getBoundingClientRect();
    const done = new AbortController();
    const move = ({ clientX, clientY }: PointerEvent) =>
      resize(
        100 *
          (isUpright ? (clientX - start.clientX) / whole.width : (clientY - start.clientY) / whole.height),
      );
    start.preventDefault();
    addEventListener("pointermove", move, done);
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => done.abort(), done);
  };
  return (
    <hr
      class={`splitter ${isUpright ? "upright" : "flat"}`}
      aria-label={`Size of ${name}`}
      aria-orientation={isUpright ? "vertical" : "horizontal"}
      aria-valuenow={Math.round(share)}
      tabIndex={0}
      onPointerDown={drag}
      onDblClick={() => set({ [`size.${name}`]: "" }, true)}
      onKeyDown={(event) => {
        if (!stepOf(event)) return;
        event.preventDefault();
        resize(KEY_STEP * stepOf(event));
      }}
    />
  );
}
