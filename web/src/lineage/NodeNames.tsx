import { useId } from "preact/hooks";
import { count } from "../format";
import { NodeLinks } from "../parts/Details";
import type { Props } from "../state";

/** The first of some nodes, for a place with room for one line. The others open in a list. */
export function NodeNames({ nodes, ...props }: Props & { nodes: number[] }) {
  const id = useId();
  const name = props.run.nodes?.names[nodes[0]];
  return (
    <>
      <span class="cut" title={name}>
        {name}
      </span>
      {nodes.length > 1 && (
        <>
          <button
            type="button"
            class="link more"
            popovertarget={id}
          >{` and ${count(nodes.length - 1)} more`}</button>
          <div key={props.selection.key} id={id} popover="auto">
            <NodeLinks {...props} nodes={nodes} most={200} />
          </div>
        </>
      )}
    </>
  );
}
