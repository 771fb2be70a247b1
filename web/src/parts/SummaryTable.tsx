/** A short table whose cells are ready text, such as that of a program's workloads or of a job's ranks. */

import type { ComponentChildren } from "preact";

interface Props {
  /** Each has its title, and whether it holds figures. */
  columns: [string, boolean][];
  /** Each has its id and its cells. */
  rows: [string, string[]][];
  current: string;
  idCell?: (id: string) => ComponentChildren;
}

export function SummaryTable({ columns, rows, current, idCell }: Props) {
  return (
    <table class="summary">
      <thead>
        <tr>
          {columns.map(([title, isFigure]) => (
            <th key={title} class={isFigure ? "right" : ""}>
              {title}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map(([id, cells]) => (
          <tr key={id} aria-current={id === current}>
            {columns.map(([title, isFigure], index) => (
              <td key={title} class={isFigure ? "right" : ""}>
                {(title === "id" && idCell?.(id)) || cells[index]}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
