/** Decides what a click or an arrow key in a listing selects. */

import type { Code, Listing, Loop, Run, Stage } from "../data";
import type { Selection } from "../selection";
import { type Choice, split } from "../state";
import { nodesAt } from "./links";

export function matesOf(selection: Selection): Set<number> {
  return new Set(selection.rows.flatMap((row) => row.nodes));
}

/** The loop of the one selected node, or else that of the slowest of the selection's launches. */
export function loopOf(run: Run, code: Code | undefined, selection: Selection): Loop | undefined {
  if (!code) return undefined;
  if (selection.nodes.length === 1 && !selection.launches)
    return code.loops[code.loop_of_node[selection.nodes[0]]];
  const slowest = (selection.isEmpty ? run.rows : selection.rows).at(0);
  return slowest && code.loops[code.loop_of_launch[slowest.launch]];
}

const isOfTheModel = (stage: Stage) => stage.kind === "python" || stage.kind === "source";

/** A click on a line that several nodes share stays with those that are followed. */
export function clicked(stage: Stage, listing: Listing, line: number, selection: Selection): Choice {
  const at = `${stage.name}:${line}`;
  const nodes = nodesAt(listing, line);
  const own = new Set(nodes);
  const narrowed = selection.nodes.filter((node) => own.has(node));
  if (isOfTheModel(stage) || !narrowed.length) return { at, nodes };
  const isOneThing = ["launch", "change"].includes(split(selection.subject)[0]);
  return { at, nodes: narrowed, of: isOneThing ? selection.subject : "" };
}

/** An arrow key keeps the selection for as long as it is in machine code, or in the selection's launch. */
export function stepped(
  stage: Stage,
  listing: Listing,
  line: number,
  selection: Selection,
  mates: Set<number>,
): Choice {
  const nodes = nodesAt(listing, line);
  const isRelated = nodes.some((node) => selection.chosen.has(node) || mates.has(node));
  const stays = stage.kind === "asm" || !nodes.length || isRelated;
  const isFollowing = selection.nodes.length > 0 || selection.subject !== "";
  if (isOfTheModel(stage) || !isFollowing || !stays) return { at: `${stage.name}:${line}`, nodes };
  return { at: `${stage.name}:${line}`, nodes: selection.nodes, of: selection.subject };
}
