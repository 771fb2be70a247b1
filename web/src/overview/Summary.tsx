/** The top of the overview: the run's figures, how its time is known, and what is worth a look. */

import type { Run } from "../data";
import { sentence, share } from "../format";
import { Card, Facts, Figure, Message } from "../parts/pieces";
import { SummaryTable } from "../parts/SummaryTable";

const MEANINGS: Record<string, string> = {
  exact: "the compiler or the runtime said so",
  inferred: "from the structure of the program",
  guessed: "from names",
  elsewhere: "in launches that are not listed",
  waiting: "for the device",
  Python: "between ops",
  "no node": "in launches that lead to no node",
  unattributed: "outside any launch",
};

function Balance({ run }: { run: Run }) {
  return (
    <div class="attribution">
      <div class="stack">
        {run.balance.map(([name, time]) => (
          <span key={name} data-basis={name} style={{ flexGrow: time / run.total_ms }} />
        ))}
      </div>
      <p class="legend">
        {run.balance.map(([name, time]) => (
          <span key={name}>
            <i data-basis={name} />
            <b>
              {share(time, run.total_ms)} {name}
            </b>{" "}
            <span class="dim">{MEANINGS[name]}</span>
          </span>
        ))}
      </p>
    </div>
  );
}

export function Summary({ run }: { run: Run }) {
  return (
    <>
      {run.ranks && (
        <>
          <h1>{run.ranks.headline}</h1>
          <SummaryTable
            columns={run.ranks.columns}
            rows={run.ranks.rows}
            current={`rank${run.ranks.shown}`}
          />
        </>
      )}
      <h1>{run.ranks ? `Rank ${run.ranks.shown}: ${run.title}` : run.title}</h1>
      {run.device && (
        <p>
          <strong>{run.device.headline}</strong> {run.device.sentences.join(" ")}
        </p>
      )}
      <div class="figures">
        {run.figures.map(([value, label]) => (
          <Figure key={label} value={value} label={label} />
        ))}
      </div>
      {run.balance.length > 0 && <Balance run={run} />}
      {run.headroom && <p>{run.headroom}</p>}
      {run.device && run.device.gaps.length > 0 && (
        <Card title="What the host did while the GPU was idle">
          <Facts pairs={run.device.gaps} />
        </Card>
      )}
    </>
  );
}

export function Findings({
  run,
  current,
  choose,
}: {
  run: Run;
  current: number;
  choose: (index: number) => void;
}) {
  if (!run.findings.length) return null;
  return (
    <Card title="Worth a look">
      {run.findings.map((finding, index) => (
        <button
          key={finding.text}
          type="button"
          class="finding"
          aria-pressed={index === current}
          disabled={!finding.launches.length}
          onClick={() => choose(index)}
        >
          <strong>{finding.ms ? share(finding.ms, run.total_ms) : ""}</strong>
          <span>
            {sentence(finding.text)}
            <span class="dim block">
              <Message text={finding.evidence} />
            </span>
            <span class="block">{finding.advice}</span>
          </span>
        </button>
      ))}
    </Card>
  );
}
