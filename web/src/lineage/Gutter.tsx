/** What stands before a line: its time, its number and its marks. It stays in sight when the pane scrolls. */

import type { Listing, Loop, Run, Stage } from "../data";
import { ms } from "../format";
import type { Selection } from "../selection";
import { Heat } from "./Heat";
import { numberAt } from "./links";
import { isInLoop, type Marked } from "./marks";
import type { Row } from "./rows";

const SIGNS = { added: "+", removed: "−", heading: "", line: "" };

interface Props {
  row: Row;
  listing: Listing;
  marked: Marked;
  run: Run;
  selection: Selection;
  stage: Stage;
  loop?: Loop | null;
}

export function Gutter({ row, listing, marked, run, selection, stage, loop }: Props) {
  const { line } = row;
  const { python } = listing;
  const isOwn = marked.own[line] > 0;
  const digits = python ? 3 : String(numberAt(listing, listing.texts.length - 1)).length;
  const belowMs = python?.below_ms[line - 1] ?? 0;
  return (
    <span class={`gutter ${isInLoop(loop, line) ? "in-loop" : ""}`}>
      {run.total_ms > 0 && belowMs > 0 && !marked.all[line] ? (
        <span class="heat below" title={`${ms(belowMs)} ms are in the code that it calls`}>
          {ms(belowMs)}
        </span>
      ) : (
        run.total_ms > 0 && (
          <Heat
            time={isOwn ? marked.own[line] : marked.all[line]}
            whole={marked.all[line]}
            basis={isOwn ? marked.ownBasis[line] : marked.allBasis[line]}
            scale={stage.kind === "asm" && isOwn ? marked.ownHottest : marked.hottest}
            total={run.total_ms}
            isOthers={!isOwn && (selection.nodes.length > 0 || selection.launches !== null)}
          />
        )
      )}
      {stage.kind !== "asm" && (
        <span class="number" style={{ minWidth: `${digits + 1}ch` }}>
          {python ? python.labels[line - 1] : line || ""}
        </span>
      )}
      <span class="mark" title={row.isExact ? undefined : "Its origin is inferred or guessed"}>
        {SIGNS[row.kind] || (row.isExact ? "" : "~")}
      </span>
      {listing.tags && <b class="tag cut">{row.tag}</b>}
    </span>
  );
}
