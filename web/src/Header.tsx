import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { View } from "./data";
import { sentence } from "./format";
import { useKeys } from "./keys";
import { Facts } from "./parts/pieces";
import { useSettings } from "./state";

const KEYS: [string, string][] = [
  ["1 to 9", "Switch the view"],
  ["/", "Find a node, a kernel, a layer or an address"],
  ["Arrows, Enter", "Move through a table, a listing or a chart; open a scope"],
  ["[ ]", "The pass before and after, of those that changed the selection"],
  ["{ }", "The key pass before and after"],
  ["d, o, h", "What a pass changed; only the selection; the hot loop"],
  ["e, E", "The next and the last edge of the selected op"],
  ["+ − 0, Shift and arrows", "Zoom, fit and pan"],
  ["s", "The other side of a comparison"],
  ["t", "Light or dark"],
  ["Esc", "Select nothing"],
];

interface Props {
  views: View[];
  view: View;
  title: string;
  clear: () => void;
  children?: ComponentChildren;
}

/** The theme is the reader's own, and so no part of a link. */
function switchTheme(): void {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme
    ? dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

export function Header({ views, view, title, clear, children }: Props) {
  const { set } = useSettings();
  const [isHelping, setHelping] = useState(false);
  const toggleHelp = () => setHelping(!isHelping);
  useKeys({ "?": toggleHelp, t: switchTheme, Escape: () => (isHelping ? setHelping(false) : clear()) });
  return (
    <header>
      <span class="brand">opblame</span>
      <nav aria-label="Views">
        {views.map((each) => (
          <button key={each} type="button" aria-current={each === view} onClick={() => set({ view: each })}>
            {sentence(each)}
          </button>
        ))}
      </nav>
      <span class="subject" title={title}>
        {title}
      </span>
      {children}
      <button
        type="button"
        class="icon"
        aria-label="Light or dark"
        title="Light or dark"
        onClick={switchTheme}
      >
        ◐
      </button>
      <button type="button" class="icon" aria-label="Keys" title="Keys" onClick={toggleHelp}>
        ?
      </button>
      {isHelping && (
        <div class="help">
          <Facts pairs={KEYS} />
        </div>
      )}
    </header>
  );
}
