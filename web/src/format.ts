/** Numbers as the terminal prints them. */

import type { Edge } from "./data";

/** Rounds as Python does, with a tie to the even digit. `Intl` can do that too, but takes far longer. */
function fixed(value: number, digits: number): string {
  const scaled = value * 10 ** digits;
  const isTie = Number.isInteger(value * 2 ** (digits + 1)) && !Number.isInteger(scaled);
  const text = (isTie ? (2 * Math.round(scaled / 2)) / 10 ** digits : value).toFixed(digits);
  return digits ? text : text.replace(/\d(?=(\d{3})+$)/g, "$&,");
}

export const count = (value: number) => fixed(value, 0);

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
