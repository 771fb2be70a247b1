/** The result of `tune`: the winner, what it gained, how to apply it, and every trial. */

import type { Trial, Tuning } from "./data";
import { ms } from "./format";
import { FittedName } from "./parts/Name";
import { Bar, Card, Facts, Notes, Some } from "./parts/pieces";
import { type Column, Table } from "./parts/Table";
import { numberIn, useSettings } from "./state";

type Best = NonNullable<Tuning["best"]>;

const GAINS = 5;

function trialColumns(trials: Trial[]): Column<Trial>[] {
  const fastest = Math.max(1, ...trials.map((trial) => trial.speed[1]));
  const speed = (trial: Trial) =>
    trial.speed[1] > 0 && (
      <span class="speed" data-verdict={trial.verdict} style={{ "--start": 1 / fastest }}>
        <Bar part={trial.speed[1] / fastest} />
      </span>
    );
  return [
    { title: "Vs start", width: 76, right: true, cell: (row) => row.speed[0], value: (row) => row.speed[1] },
    { title: "", width: 150, optional: 1, cell: speed },
    { title: "Cosine", width: 76, right: true, cell: (row) => row.cosine[0], value: (row) => row.cosine[1] },
    {
      title: "Result",
      width: 104,
      cell: (row) => <span data-verdict={row.verdict}>{row.outcome}</span>,
      value: (row) => row.outcome,
    },
    { title: "Change", grow: 2, name: (row) => row.tried, value: (row) => row.tried },
    { title: "Remark", grow: 2, cell: (row) => row.remark },
  ];
}

function Gains({ gains }: Pick<Best, "gains">) {
  const longest = Math.max(...gains.map((gain) => gain.a_ms));
  const draw = (gain: Best["gains"][number], index: number) => (
    <div key={index} class="gain" title={gain.causes}>
      <FittedName name={gain.name} />
      <span class="before-after">
        <Bar part={gain.a_ms / longest} />
        <Bar part={gain.b_ms / longest} />
      </span>
      <span class="right">{`${ms(gain.a_ms)} => ${ms(gain.b_ms)} ms`}</span>
      <span class="dim cut">{gain.causes}</span>
    </div>
  );
  return (
    <Card title="What gained most">
      <Some items={gains} most={GAINS} draw={draw} />
    </Card>
  );
}

function Winner({ best }: { best: Best }) {
  return (
    <>
      <div class="pair">
        <Card title="What changed">
          {best.changes.map(({ text, kept }) => (
            <div key={text} class="entry">
              {text}
              {kept.length > 0 && (
                <span class="dim links">
                  It leaves the most sensitive alone:
                  <Some items={kept} most={2} draw={(name) => <span key={name}>{name}</span>} />
                </span>
              )}
            </div>
          ))}
          <Facts pairs={best.facts} />
        </Card>
        <Card title="Without opblame">
          <pre class="recipe">{best.recipe.join("\n")}</pre>
        </Card>
      </div>
      {best.gains.length > 0 && <Gains gains={best.gains} />}
    </>
  );
}

export function TuningView({ tuning }: { tuning: Tuning }) {
  const { get, set } = useSettings();
  const { trials } = tuning;
  const chosen = trials[numberIn(get("at"), "trial")];
  return (
    <div class="column">
      <div class="sheet">
        <h1>{tuning.headline}</h1>
        {tuning.rejection && <p>{tuning.rejection}</p>}
        {tuning.best && <Winner best={tuning.best} />}
        {trials.length > 0 && (
          <Card title={tuning.trials_heading}>
            <Table
              label="Trials"
              columns={trialColumns(trials)}
              rows={trials}
              isChosen={(row) => row === chosen}
              choose={(row) => set({ at: `trial:${trials.indexOf(row)}` })}
              follows={get("at")}
              isMain
            />
          </Card>
        )}
        <Notes title="Notes" notes={tuning.notes} />
      </div>
      {chosen && (
        <section class="dock" aria-label="Selection">
          <h2>
            {chosen.tried} <span data-verdict={chosen.verdict}>{chosen.outcome}</span>
          </h2>
          <p>{chosen.remark}</p>
        </section>
      )}
    </div>
  );
}
