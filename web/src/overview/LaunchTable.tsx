/** A table of launches, which selects them. */

import { useMemo } from "preact/hooks";
import type { Launch, Run } from "../data";
import { calls, ms, share } from "../format";
import { widthOf } from "../parts/Name";
import { Bar } from "../parts/pieces";
import { type Column, PAGE, Table } from "../parts/Table";
import { hasLaunch, ofLaunch } from "../selection";
import type { Props } from "../state";

const WIDEST_KERNEL = 220;

function launchColumns(run: Run): Column<Launch>[] {
  const figure = (title: string, key: "gflop_s" | "gb_s" | "limit", width: number, optional: number) =>
    run.rows.some((row) => row[key][0]) && {
      title,
      width,
      optional,
      right: true,
      cell: (row: Launch) => row[key][0],
      value: (row: Launch) => row[key][1],
    };
  const kernels = run.rows.slice(0, PAGE).map((row) => widthOf(row.kernel ?? ""));
  const kernelWidth = 24 + Math.max(widthOf("Kernel"), ...kernels);
  const columns: (Column<Launch> | false)[] = [
    { title: "ms", width: 68, right: true, cell: (row) => ms(row.ms), value: (row) => row.ms },
    { title: "Share", width: 60, right: true, cell: (row) => share(row.ms, run.total_ms) },
    { title: "", width: 64, optional: 5, cell: (row) => <Bar part={row.ms / (run.rows[0].ms || 1)} /> },
    { title: "Name", grow: 3, name: (row) => row.name, value: (row) => row.name },
    {
      title: "Kernel",
      ...(kernelWidth > WIDEST_KERNEL ? { grow: 1.6 } : { width: Math.ceil(kernelWidth) }),
      name: (row) => row.kernel ?? "",
      value: (row) => row.kernel ?? "",
    },
    run.rows.some((row) => row.calls !== 1) && {
      title: "Calls",
      width: 64,
      right: true,
      cell: (row) => calls(row.calls),
      value: (row) => row.calls,
    },
    figure("GFLOP/s", "gflop_s", 80, 3),
    figure("GB/s", "gb_s", 64, 4),
    figure("Of limit", "limit", 116, 2),
    !run.is_log && {
      title: "Basis",
      width: 76,
      optional: 1,
      cell: (row) => row.basis ?? "no node",
      value: (row) => row.basis ?? "",
    },
  ];
  return columns.filter((column) => column !== false);
}

export function LaunchTable({ run, selection, select, rows }: Props & { rows: Launch[] }) {
  const columns = useMemo(() => launchColumns(run), [run]);
  return (
    <Table
      label="Launches"
      columns={columns}
      rows={rows}
      isChosen={(row) => hasLaunch(selection, row)}
      choose={(row) => select(ofLaunch(row))}
      follows={selection.isEmpty ? "" : selection.key}
      isMain
    />
  );
}
