import type { RefObject } from "preact";
import { useMemo, useState } from "preact/hooks";
import type { Run } from "../data";
import { count, ms } from "../format";
import type { Props } from "../state";

const SHOWN = 12;

interface Own {
  nodes: NonNullable<Run["nodes"]>;
  input: RefObject<HTMLInputElement | null>;
}

/** Finds a node by its name, its type, or the kernel that runs it. */
export function Search({ run, nodes, input, update }: Props & Own) {
  const [text, setText] = useState("");
  const [active, setActive] = useState(0);
  const keys = useMemo(() => {
    const kernels = new Map(run.rows.map((row) => [row.nodes[0], row.kernel]));
    return nodes.names.map((name, node) =>
      `${nodes.types[node]} ${name} ${kernels.get(name) ?? ""}`.toLowerCase(),
    );
  }, [run, nodes]);
  const words = text.toLowerCase().split(" ").filter(Boolean);
  const isExact = (node: number) => Number(nodes.names[node] === text);
  const found = (words.length ? keys : [])
    .flatMap((key, node) => (words.every((word) => key.includes(word)) ? node : []))
    .sort((a, b) => isExact(b) - isExact(a) || nodes.ms[b] - nodes.ms[a]);
  const close = () => {
    setText("");
    input.current?.blur();
  };
  const choose = (node: number) => {
    update({ nodes: [nodes.names[node]], at: "" });
    close();
  };
  const press = (event: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) setActive(Math.max(0, Math.min(active + step, SHOWN - 1, found.length - 1)));
    else if (event.key === "Enter" && found.length) choose(found[active]);
    else if (event.key === "Escape") close();
    else return;
    event.preventDefault();
  };
  return (
    <div class="search">
      <input
        ref={input}
        type="search"
        placeholder="Find a node  ( / )"
        aria-label="Find a node"
        value={text}
        onKeyDown={press}
        onBlur={() => setText("")}
        onInput={(event) => {
          setText(event.currentTarget.value);
          setActive(0);
        }}
      />
      {words.length > 0 && (
        <div class="found">
          {found.slice(0, SHOWN).map((node, index) => (
            <button
              key={node}
              type="button"
              tabIndex={-1}
              aria-current={index === active}
              onMouseDown={() => choose(node)}
            >
              <b>{nodes.types[node]}</b>
              <span class="cut">{nodes.names[node]}</span>
              <span class="dim">{nodes.ms[node] ? `${ms(nodes.ms[node])} ms` : ""}</span>
            </button>
          ))}
          {(found.length > SHOWN || !found.length) && (
            <p class="dim">
              {found.length ? `and ${count(found.length - SHOWN)} more` : "No node has that name."}
            </p>
          )}
        </div>
      )}
    </div>
  );
}
