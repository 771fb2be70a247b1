/** The workloads of a program, or of two. Choosing one makes all other views show it. */

import { useLayoutEffect } from "preact/hooks";
import type { Program } from "./data";
import { sentence } from "./format";
import { takeFocus } from "./keys";
import { SummaryTable } from "./parts/SummaryTable";

interface Props {
  program: Program;
  shown: string;
  choose: (id: string) => void;
}

export function WorkloadsView({ program, shown, choose }: Props) {
  useLayoutEffect(() => takeFocus(document.querySelector('.workloads [aria-current="true"] button')), []);
  const idCell = (id: string) =>
    program.workloads.some((workload) => workload.id === id) && (
      <button type="button" class="link" onClick={() => choose(id)}>
        {id}
      </button>
    );
  return (
    <div class="workloads">
      <h1>{program.headline}</h1>
      {program.summary.map((text) => (
        <p key={text}>{text}</p>
      ))}
      <SummaryTable columns={program.columns} rows={program.rows} current={shown} idCell={idCell} />
      {program.notes.map((text) => (
        <p key={text} class="dim">
          {sentence(text)}
        </p>
      ))}
    </div>
  );
}
