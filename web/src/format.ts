/** Numbers as the terminal prints them. */

import type { Edge } from "./data";

const formats = [0, 1, 2, 3, 4].map(
  (digits) =>
    new Intl.NumberFormat("en", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      roundingMode: "halfEven",
    }),
);

/** Rounds the exact value, as Python does. Given a number, `Intl` would round its shortest spelling. */
const fixed = (value: number, digits: number) => formats[digits].format(value.toFixed(40) as `${number}`);

export const count = (value: number) => formats[0].format(value);

export function ms(value: number): string {
  return fixed(value, value >= 100 ? 0 : value >= 10 ? 1 : value >= 1 ? 2 : value >= 0.01 || !value ? 3 : 4);
}

export const share = (part: number, total: number) => (total ? `${fixed(100 * (part / total), 1)}%` : "");

export const calls = (value: number) => (value >= 1000 ? value.toFixed(0) : String(+value.toPrecision(6)));

/** A value on an axis. */
export const tick = (value: number) => (value >= 1000 ? count(value) : String(+value.toPrecision(3)));

export function size(bytes: number): string {
  const power = Math.min(Math.floor((String(Math.round(bytes)).length - 1) / 3), 4);
  const value = bytes / 1000 ** power;
  return `${fixed(value, !power || value >= 100 ? 0 : 1)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

export const plural = (value: number, noun: string) =>
  `${count(value)} ${noun}${value === 1 ? "" : /(ch|ss|x)$/.test(noun) ? "es" : "s"}`;

export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);

export function some(names: string[], most = 3): string {
  return names.slice(0, most).join(", ") + (names.length > most ? ` and ${names.length - most} more` : "");
}

/** The end of a name says most. */
export const tail = (text: string, most: number) => (text.length > most ? `…${text.slice(1 - most)}` : text);

export function tensor({ shape, dtype, layout }: Edge): string {
  return [shape?.map((each) => each ?? "?").join("×"), dtype, layout].filter(Boolean).join(" ");
}
