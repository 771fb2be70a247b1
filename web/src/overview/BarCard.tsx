import { useMemo } from "preact/hooks";
import type { Bars, Group } from "../data";
import { count, ms, share } from "../format";
import { commonnessOf, FittedName } from "../parts/Name";
import { Bar, Card, Some } from "../parts/pieces";

const SHOWN = 8;

interface Props {
  bars: Bars;
  total: number;
  current?: Group;
  choose: (row: Group) => void;
}

const labelOf = ({ name, remark }: Group) => (remark ? `${name}  (${remark.trim()})` : name);

export function BarCard({ bars, total, current, choose }: Props) {
  const { by, rows } = bars;
  const commonness = useMemo(() => commonnessOf(rows.slice(0, SHOWN).map(labelOf)), [bars]);
  const outliers = rows.flatMap((row) => row.outliers?.map((text) => ({ row, text })) ?? []);
  const draw = (row: Group) => (
    <button
      key={row.name}
      type="button"
      class={`bar-row by-${by}`}
      aria-pressed={row === current}
      onClick={() => choose(row)}
    >
      <FittedName name={labelOf(row)} commonness={commonness} />
      {by === "layer" && (
        <span class="right dim repeats">{row.spread && `${count(row.repeats ?? 1)} × ${row.spread} ms`}</span>
      )}
      <Bar part={row.ms / (rows[0].ms || 1)} />
      <span class="right">{ms(row.ms)} ms</span>
      <span class="right dim">{share(row.ms, total)}</span>
    </button>
  );
  const restOf = (rest: Group[]) => rest.reduce((sum, row) => sum + row.ms, 0);
  return (
    <Card title={`Time by ${by}`}>
      <Some
        items={rows}
        most={Math.max(SHOWN, current ? rows.indexOf(current) + 1 : 0)}
        draw={draw}
        remark={(rest) => `, with ${share(restOf(rest), total)}`}
      />
      {outliers.length > 0 && (
        <div class="outliers">
          <h3>Unlike their repeats</h3>
          <Some
            items={outliers}
            most={3}
            draw={({ row, text }) => (
              <button key={text} type="button" class="block" onClick={() => choose(row)}>
                {text}.
              </button>
            )}
          />
        </div>
      )}
    </Card>
  );
}
