import { ms, share } from "../format";

const HOW_KNOWN = ["", "; that it is this line's is inferred", "; that it is this line's is a guess"];

interface Props {
  time: number;
  /** 0 if it is exact, 1 if inferred and 2 if guessed. */
  basis: number;
  scale: number;
  total: number;
  /** It is the time of other nodes than the selected ones. */
  isOthers?: boolean;
  /** The line's whole time, where this is the selection's part of it. */
  whole?: number;
}

/** A line's time. One that was not measured on that very line has `≈` before it. */
export function Heat({ time, basis, scale, total, isOthers, whole = time }: Props) {
  if (!time) return <span class="heat" />;
  const part = ms(whole) === ms(time) ? "" : `, of the line's ${ms(whole)}`;
  return (
    <span
      class={`heat ${isOthers ? "others" : ""} ${basis ? "inexact" : ""}`}
      style={{ "--part": time / (scale || 1) }}
      title={`${ms(time)} ms${part}, ${share(time, total)}${isOthers ? ", of other nodes" : ""}${HOW_KNOWN[basis]}`}
    >
      {ms(time)}
    </span>
  );
}
