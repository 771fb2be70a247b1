/** The workloads of a program, or of two. Choosing one makes all other views show it. */

import type { Program } from "./data";
import { sentence } from "./format";

interface Props {
  program: Program;
  shown: string;
  choose: (id: string) => void;
}

export function WorkloadsView({ program, shown, choose }: Props) {
  const hasCapture = (id: string) => program.workloads.some((workload) => workload.id === id);
  return (
    <div class="workloads">
      <h1>{program.headline}</h1>
      {program.summary.map((text) => (
        <p key={text}>{text}</p>
      ))}
      <table>
        <thead>
          <tr>
            {program.columns.map(([title, isFigure]) => (
              <th key={title} class={isFigure ? "right" : ""}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {program.rows.map(([id, cells]) => (
            <tr key={id} aria-current={id === shown}>
              {program.columns.map(([title, isFigure], index) => (
                <td key={title} class={isFigure ? "right" : ""}>
                  {title === "id" && hasCapture(id) ? (
                    <button type="button" class="link" onClick={() => choose(id)}>
                      {id}
                    </button>
                  ) : (
                    cells[index]
                  )}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {program.notes.map((text) => (
        <p key={text} class="dim">
          {sentence(text)}
        </p>
      ))}
    </div>
  );
}
