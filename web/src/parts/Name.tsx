/** Shortens long names in the middle, by leaving out what they have in common with their neighbours. */

import { useMemo } from "preact/hooks";
import { useSize } from "./pieces";

/** How many of the names in sight have each word. */
export type Commonness = Map<string, number>;

const FONT = '13px system-ui, "Segoe UI", Roboto, sans-serif';
const [MOST_WORDS, LONGEST_WORD] = [40, 32];
/** This many of a name's words are worth more than the type that it starts with. */
const TELLING_WORDS = 2;
const measurer = document.createElement("canvas").getContext("2d") as CanvasRenderingContext2D;
measurer.font = FONT;
const widths = new Map<string, number>();

export function widthOf(text: string): number {
  const width = widths.get(text) ?? measurer.measureText(text).width;
  widths.set(text, width);
  return width;
}

/** Each word starts with what parts it from the one before. */
function wordsOf(name: string): string[] {
  const words = name
    .split(/(?<!=>|[ /])(?! more)(?=[/ [<(])/)
    .flatMap((word) => (word.length > LONGEST_WORD ? word.split(/(?=_)/) : word));
  if (words.length <= MOST_WORDS) return words;
  return [...words.slice(0, MOST_WORDS), words.slice(MOST_WORDS).join("")];
}

export function commonnessOf(names: string[]): Commonness {
  const counts: Commonness = new Map();
  for (const name of names)
    for (const word of new Set(wordsOf(name))) counts.set(word, 1 + (counts.get(word) ?? 0));
  return counts;
}

interface Piece {
  text: string;
  isLeftOut: boolean;
}

function piecesOf(words: string[], leftOut: Set<number>): Piece[] {
  const pieces: Piece[] = [];
  for (const [index, text] of words.entries()) {
    const [last, isLeftOut] = [pieces.at(-1), leftOut.has(index)];
    if (last?.isLeftOut === isLeftOut) last.text += text;
    else pieces.push({ text, isLeftOut });
  }
  return pieces;
}

const markOf = ({ text }: Piece) => (text.startsWith(" ") ? " …" : text.startsWith("/") ? "/…" : "…");

/** Cuts one long word, whose ends say most. */
function cutInTheMiddle({ text }: Piece, excess: number): Piece[] {
  const kept = Math.max(4, Math.floor(text.length * (1 - (excess + 2 * widthOf("…")) / widthOf(text))));
  if (kept >= text.length) return [{ text, isLeftOut: false }];
  const [head, tail] = [Math.ceil(kept / 2), text.length - Math.floor(kept / 2)];
  return [
    { text: text.slice(0, head), isLeftOut: false },
    { text: text.slice(head, tail), isLeftOut: true },
    { text: text.slice(tail), isLeftOut: false },
  ];
}

/** The words from the one that tells most. A rare word does, and the type, but not what is fused. */
function byInterest(words: string[], commonness?: Commonness): number[] {
  const isFused = (index: number) => Number(/^ (\+|=>)/.test(words[index]));
  const count = (index: number) => commonness?.get(words[index]) ?? 0;
  const order = [...words.keys()].sort(
    (a, b) => isFused(a) - isFused(b) || count(a) - count(b) || (isFused(a) ? a - b : b - a),
  );
  const hasType = words[1]?.startsWith(" ");
  return hasType ? order.filter((index) => index > 0).toSpliced(TELLING_WORDS, 0, 0) : order;
}

function shorten(name: string, room: number, commonness?: Commonness): Piece[] {
  if (room <= 0 || widthOf(name) <= room) return [{ text: name, isLeftOut: false }];
  const words = wordsOf(name);
  const [, ...others] = byInterest(words, commonness);
  const leftOut = new Set(others);
  const excess = () =>
    piecesOf(words, leftOut).reduce(
      (sum, piece) => sum + widthOf(piece.isLeftOut ? markOf(piece) : piece.text),
      -room,
    );
  const over = excess();
  if (over > 0)
    return piecesOf(words, leftOut).flatMap((piece) =>
      !piece.isLeftOut ? cutInTheMiddle(piece, over) : piece,
    );
  for (const index of others) {
    leftOut.delete(index);
    if (excess() > 0) leftOut.add(index);
  }
  return piecesOf(words, leftOut);
}

interface Props {
  name: string;
  /** In pixels. */
  room: number;
  commonness?: Commonness;
}

/** What is left out stays in the text, so that it is copied and found. */
export function Name({ name, room, commonness }: Props) {
  const pieces = useMemo(() => shorten(name, room, commonness), [name, room, commonness]);
  return (
    <span title={name}>
      {pieces.map((piece, index) =>
        piece.isLeftOut ? (
          <span key={index} class="left-out" data-mark={index ? markOf(piece) : "…"}>
            {piece.text}
          </span>
        ) : (
          piece.text
        ),
      )}
    </span>
  );
}

/** A whole name, which may break after any slash. */
export function Wrapped({ name = "" }: { name?: string }) {
  return <>{name.split(/(?<=\/)/).flatMap((step, index) => [step, <wbr key={index} />])}</>;
}

/** A name that takes what room there is in a row of a grid or a flexible box. */
export function FittedName(props: Omit<Props, "room">) {
  const [ref, { width }] = useSize<HTMLSpanElement>();
  return (
    <span ref={ref} class="cut grow">
      <Name {...props} room={width} />
    </span>
  );
}
