/** Sets what each layer of a changed model saves against the accuracy that it loses by itself. */

import { useMemo } from "preact/hooks";
import { type Point, Scatter } from "../charts/Scatter";
import { linearAxis } from "../charts/scales";
import type { Change, Changes } from "../data";
import { Card, Notice } from "../parts/pieces";
import { type Column, Table } from "../parts/Table";
import { changesOf } from "../selection";
import type { Props } from "../state";
import { figureColumns, nameOf, VERDICT_COLUMN } from "./ChangesView";

const ownDb = (row: Change) => row.accuracy?.own_db ?? Number.MAX_SAFE_INTEGER;
const savedMs = (row: Change) => -row.figures[0][1];

function columnsOf(changes: Changes): Column<Change>[] {
  const cell = (index: number) => (row: Change) => row.accuracy?.cells[index];
  return [
    { title: "Own dB", width: 76, right: true, cell: cell(0), value: (row) => -ownDb(row) },
    { title: "dB", width: 64, right: true, cell: cell(1) },
    { title: "Cosine", width: 80, right: true, cell: cell(2), value: (row) => -(row.accuracy?.cosine ?? 1) },
    ...figureColumns(changes),
    VERDICT_COLUMN,
    { title: "Layer", grow: 3, name: nameOf, value: (row) => row.name },
  ];
}

export function AccuracyView({ changes, report, side, selection, select }: Props & { changes: Changes }) {
  const rows = useMemo(
    () => changes.rows.filter((row) => row.accuracy && !row.pooled).sort((a, b) => ownDb(a) - ownDb(b)),
    [changes],
  );
  const columns = useMemo(() => columnsOf(changes), [changes]);
  const chosen = new Set(changesOf(report, side, selection));
  const choose = (row: Change) => select({ at: `change:${changes.rows.indexOf(row)}` });
  const lossy = rows.filter(({ accuracy }) => accuracy?.is_lossy);
  const points = lossy.map(
    (row): Point => ({
      x: savedMs(row),
      y: ownDb(row),
      radius: 5,
      kind: row.verdict,
      title: `${row.name}\n${row.figures[0][0]} ms, ${row.accuracy?.cells[0]} dB of its own`,
      isChosen: chosen.has(row),
      choose: () => choose(row),
    }),
  );
  const rest = rows.length - lossy.length;
  return (
    <div class="column">
      <div class="plot">
        <h1>Accuracy against time saved, by layer</h1>
        <p class="dim">
          Own dB is a layer's signal-to-noise ratio on equal inputs. One at the lower left loses most and
          saves least, so keep that one as it was. Blue ones are surely faster, and orange ones slower.
          {rest > 0 && ` The table also has ${rest} that lose only rounding, or were not measured alone.`}
        </p>
        <Scatter
          label="Each layer's accuracy against the time that it saves"
          points={points}
          x={linearAxis([0, ...points.map((point) => point.x)], "ms saved")}
          y={linearAxis(
            points.map((point) => point.y),
            "own dB",
          )}
        />
      </div>
      <div class="sheet tight">
        <Card title="Layers, the least accurate first">
          {!selection.isEmpty && !rows.some((row) => chosen.has(row)) && (
            <Notice>The accuracy of the selection was not measured.</Notice>
          )}
          <Table
            label="Layers"
            columns={columns}
            rows={rows}
            isChosen={(row) => chosen.has(row)}
            choose={choose}
            follows={selection.isEmpty ? "" : selection.key}
            isMain
          />
        </Card>
      </div>
    </div>
  );
}
