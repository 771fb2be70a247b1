/** The keyboard: keys that work anywhere, and the focus of a new view. */

import type { RefObject } from "preact";
import { useLayoutEffect } from "preact/hooks";

/** Keys that work wherever the focus is, unless the user is typing. */
export function useKeys(keys: Record<string, () => unknown>): void {
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent) => {
      const isTyping = event.target instanceof Element && event.target.matches("input[type=search]");
      // AltGr, which many keyboards need for brackets, looks like Ctrl and Alt on Windows.
      const isCommand = (event.ctrlKey || event.metaKey) && !event.getModifierState("AltGraph");
      const isMenu = event.altKey && /^\w$/.test(event.key);
      if (isTyping || isCommand || isMenu || !Object.hasOwn(keys, event.key)) return;
      event.preventDefault();
      keys[event.key]();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  }, [keys]);
}

/** The step that an arrow key stands for in a list. */
export const stepOf = (event: KeyboardEvent) =>
  ({ ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 })[event.key] ?? 0;

/** Gives a new view's main part the focus. A notebook's frame must not take it from the notebook. */
export function takeFocus(element: Element | null | undefined): void {
  const isTyping = document.activeElement?.matches("input[type=search]");
  if ((window === parent || document.hasFocus()) && !isTyping)
    (element as HTMLElement | null)?.focus({ preventScroll: true });
}

export function useFocus(ref: RefObject<Element | null>): void {
  useLayoutEffect(() => takeFocus(ref.current), []);
}

/** Every view takes the focus by itself, and its ring should show only once the keyboard is in use. */
export function showFocusAfterFirstKey(): void {
  addEventListener("keydown", () => document.documentElement.classList.add("keyboard"), {
    capture: true,
    once: true,
  });
}
