import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { count } from "../format";

const PAGE = 25;

export interface Column<Row> {
  title: string;
  cell: (row: Row) => ComponentChildren;
  /** What it sorts by. Numbers go from the largest, and texts from A. */
  value?: (row: Row) => number | string;
  /** Without one, it shares the room that is left. */
  width?: number;
  right?: boolean;
}

interface Props<Row> {
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  isChosen: (row: Row) => boolean;
  choose: (row: Row) => void;
  /** Whether to scroll to a row that was chosen somewhere else. */
  follows?: boolean;
}

/** Long ones show a page of rows at a time, and the first chosen row wherever it lies. */
export function Table<Row>({ label, columns, rows, isChosen, choose, follows }: Props<Row>) {
  const [order, setOrder] = useState({ title: "", sign: 1 });
  const [most, setMost] = useState(PAGE);
  const body = useRef<HTMLTableSectionElement>(null);
  const value = columns.find((column) => column.title === order.title)?.value;
  const sorted = useMemo(() => {
    if (!value) return rows;
    return rows.toSorted((first, second) => {
      const [a, b] = [value(first), value(second)];
      return order.sign * (typeof a === "number" ? (b as number) - a : a.localeCompare(b as string));
    });
  }, [rows, order]);
  const first = sorted.findIndex(isChosen);
  const shown = first < most ? sorted.slice(0, most) : [...sorted.slice(0, most), sorted[first]];
  const mark = sorted[first];
  const marked = useRef(mark);
  useLayoutEffect(() => {
    if (follows && mark !== marked.current)
      body.current?.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
    marked.current = mark;
  }, [mark, follows]);
  const press = (event: KeyboardEvent, index: number) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0, " ": 0 }[event.key];
    if (step === undefined || !shown[index + step]) return;
    event.preventDefault();
    (body.current?.rows[index + step] as HTMLElement | undefined)?.focus();
    choose(shown[index + step]);
  };
  const direction = (column: Column<Row>) => {
    if (column.title !== order.title || !rows.length) return undefined;
    return order.sign > 0 === (typeof column.value?.(rows[0]) === "number") ? "descending" : "ascending";
  };
  return (
    <div class="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th
                key={column.title}
                class={column.right ? "right" : ""}
                style={{ width: column.width && `${column.width}px` }}
                aria-sort={direction(column)}
              >
                {column.value ? (
                  <button
                    type="button"
                    onClick={() =>
                      setOrder({ title: column.title, sign: column.title === order.title ? -order.sign : 1 })
                    }
                  >
                    {column.title}
                  </button>
                ) : (
                  column.title
                )}
              </th>
            ))}
          </tr>
        </thead>
        <tbody ref={body}>
          {shown.map((row, index) => (
            <tr
              key={index}
              tabIndex={index === Math.min(Math.max(first, 0), most) ? 0 : -1}
              class={isChosen(row) ? "chosen" : ""}
              onClick={() => choose(row)}
              onKeyDown={(event) => press(event, index)}
            >
              {columns.map((column) => {
                const cell = column.cell(row);
                return (
                  <td
                    key={column.title}
                    class={column.right ? "right" : ""}
                    title={!column.right && typeof cell === "string" ? cell : undefined}
                  >
                    {cell}
                  </td>
                );
              })}
            </tr>
          ))}
        </tbody>
      </table>
      {sorted.length > most && (
        <button type="button" class="more" onClick={() => setMost(most + 200)}>
          Show more ({count(sorted.length - most)} left)
        </button>
      )}
    </div>
  );
}
