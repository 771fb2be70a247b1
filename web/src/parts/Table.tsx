import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { count } from "../format";
import { takeFocus } from "../keys";
import { useSettings } from "../state";
import { commonnessOf, Name } from "./Name";
import { useSize } from "./pieces";

export const PAGE = 30;
const MORE_ROWS = 200;
const PADDING = 16;
/** A column that grows gets this many pixels for each unit of its `grow`, before an optional one gets any. */
const MIN_UNIT = 110;

export interface Column<Row> {
  title: string;
  /** Stands in the title's place. */
  header?: ComponentChildren;
  cell?: (row: Row) => ComponentChildren;
  /** In the place of `cell`: a name, which is shortened in the middle. */
  name?: (row: Row) => string;
  /** What it sorts by. Numbers go from the largest, and texts from A. */
  value?: (row: Row) => number | string;
  /** Without one, it shares the room that is left, by its `grow`. */
  width?: number;
  grow?: number;
  right?: boolean;
  /** A narrow table leaves out the columns that have this, the highest first. */
  optional?: number;
}

interface Props<Row> {
  /** Also names its order in the address. */
  label: string;
  columns: Column<Row>[];
  rows: Row[];
  isChosen: (row: Row) => boolean;
  choose: (row: Row) => void;
  /** It scrolls to the first chosen row when it appears, and whenever this changes. Empty means never. */
  follows?: string;
  /** Whether it takes the focus when it appears. */
  isMain?: boolean;
}

const growOf = <Row,>(column: Column<Row>) => (column.width ? 0 : (column.grow ?? 1));

/** The columns that fit, each with its width. */
function fitted<Row>(columns: Column<Row>[], room: number): [Column<Row>, number][] {
  const units = columns.reduce((sum, column) => sum + growOf(column), 0);
  const left = columns.reduce((rest, column) => rest - (column.width ?? 0), room);
  const highest = Math.max(...columns.map((column) => column.optional ?? 0));
  if (left < MIN_UNIT * units && highest > 0)
    return fitted(
      columns.filter((column) => column.optional !== highest),
      room,
    );
  const unit = Math.max(MIN_UNIT / 2, left / (units || 1));
  return columns.map((column) => [column, column.width ?? Math.floor(unit * growOf(column))]);
}

function sortedRows<Row>(rows: Row[], value: Column<Row>["value"], sign: number): Row[] {
  if (!value) return rows;
  return rows.toSorted((first, second) => {
    const [a, b] = [value(first), value(second)];
    return sign * (typeof a === "number" ? (b as number) - a : a.localeCompare(b as string));
  });
}

/** A row that is far out of sight comes to the middle, and any other moves no more than it must. */
function reveal(row: Element | null | undefined, isStep: boolean): void {
  const [own, frame] = [row, row?.closest(".sheet")].map((each) => each?.getBoundingClientRect());
  const isFar = own && frame && (own.bottom < frame.top || own.top > frame.bottom);
  row?.scrollIntoView({ block: isFar && !isStep ? "center" : "nearest" });
}

/** Long ones show a page of rows at a time, and the first chosen row wherever it lies. */
export function Table<Row>({ label, columns, rows, isChosen, choose, follows, isMain }: Props<Row>) {
  const { get, set } = useSettings();
  const [ref, { width }] = useSize<HTMLDivElement>();
  const [most, setMost] = useState(PAGE);
  const body = useRef<HTMLTableSectionElement>(null);
  const orderKey = `sort.${label.toLowerCase()}`;
  const order = get(orderKey);
  const [sign, sortedBy] = order.startsWith("-") ? [-1, order.slice(1)] : [1, order];
  const value = columns.find((column) => column.title === sortedBy)?.value;
  const sorted = useMemo(() => sortedRows(rows, value, sign), [rows, order]);
  const first = sorted.findIndex(isChosen);
  const places = [...sorted.slice(0, most).keys(), ...(first < most ? [] : [first])];
  const layout = fitted(columns, width || innerWidth);
  const commonness = useMemo(
    () =>
      new Map(
        columns.map(({ title, name }) => [title, name && commonnessOf(sorted.slice(0, most).map(name))]),
      ),
    [sorted, most],
  );

  const stop = () => body.current?.querySelector('[tabindex="0"]');
  const isWalking = useRef(false);
  useLayoutEffect(() => {
    if (isMain) takeFocus(stop());
  }, []);
  useLayoutEffect(() => {
    if (isWalking.current) takeFocus(stop());
    if (follows || isWalking.current) reveal(body.current?.querySelector(".chosen"), isWalking.current);
    isWalking.current = false;
  }, [follows, sorted[first]]);
  const press = (event: KeyboardEvent, place: number) => {
    const step = { ArrowDown: 1, ArrowUp: -1, Enter: 0, " ": 0 }[event.key];
    if (step === undefined) return;
    event.preventDefault();
    // With nothing chosen, the first press takes the row that has the focus.
    const next = first < 0 && step > 0 ? place : place + step;
    if (!sorted[next]) return;
    isWalking.current = true;
    choose(sorted[next]);
  };
  const direction = (column: Column<Row>) => {
    if (column.title !== sortedBy || !rows.length) return undefined;
    return sign > 0 === (typeof column.value?.(rows[0]) === "number") ? "descending" : "ascending";
  };
  const drawCell = (row: Row, column: Column<Row>, room: number) => {
    const cell = column.name ? (
      <Name name={column.name(row)} room={room - PADDING} commonness={commonness.get(column.title)} />
    ) : (
      column.cell?.(row)
    );
    const title = !column.right && typeof cell === "string" ? cell : undefined;
    return (
      <td key={column.title} class={column.right ? "right" : ""} title={title}>
        {cell}
      </td>
    );
  };
  return (
    <div ref={ref} class="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {layout.map(([column, room]) => (
              <th
                key={column.title}
                class={column.right ? "right" : ""}
                style={{ width: `${room}px` }}
                aria-sort={direction(column)}
              >
                {column.value ? (
                  <button
                    type="button"
                    onClick={() => set({ [orderKey]: order === column.title ? `-${order}` : column.title })}
                  >
                    {column.title}
                  </button>
                ) : (
                  (column.header ?? column.title)
                )}
              </th>
            ))}
          </tr>
        </thead>
        <tbody ref={body}>
          {places.map((place, index) => (
            <tr
              key={index}
              tabIndex={place === Math.max(first, 0) ? 0 : -1}
              class={`${isChosen(sorted[place]) ? "chosen" : ""} ${place > most ? "after-gap" : ""}`}
              onClick={() => choose(sorted[place])}
              onKeyDown={(event) => press(event, place)}
            >
              {layout.map(([column, room]) => drawCell(sorted[place], column, room))}
            </tr>
          ))}
        </tbody>
      </table>
      {sorted.length > most && (
        <button type="button" class="link more" onClick={() => setMost(most + MORE_ROWS)}>
          Show more ({count(sorted.length - most)} left)
        </button>
      )}
    </div>
  );
}
