import type { Evidence } from "../../api/schema";
import { Card, Message } from "../../ui/basics";
import { percent, points } from "../../ui/format";

const ROW = 44;
const SPLITS: Record<string, string> = { heldout: "held-out", learn: "learn" };
const roleOf = (each: Evidence) => (each.fixed_sample ? "Estimate" : each.split === "learn" ? "First look" : "Test");

export function EvidencePlot({ comparisons, notes }: { comparisons: Evidence[]; notes: string[] }) {
  const low = Math.min(-0.01, ...comparisons.map((each) => each.low));
  const high = Math.max(0.01, ...comparisons.map((each) => each.high));
  const step = [0.05, 0.1, 0.2, 0.25].find((each) => (high - low) / each <= 8) ?? 0.5;
  const [first, last] = [Math.floor(low / step), Math.ceil(high / step)];
  const ticks = Array.from({ length: last - first + 1 }, (_, at) => (first + at) * step);
  const x = (gain: number) => `${5 + (90 * (gain / step - first)) / (last - first)}%`;
  const bottom = ROW * comparisons.length + 14;
  const [main] = comparisons as [Evidence];
  return (
    <Card title="Evidence">
      <dl className="figures">
        <div>
          <dt>
            {main.by === "scorer" ? "Score" : `Share of wins, by a ${main.by},`} on {main.cases} {SPLITS[main.split]}{" "}
            cases
          </dt>
          <dd>
            {percent(main.baseline_score)} → {percent(main.candidate_score)}
          </dd>
        </div>
        <div>
          <dt>{main.fixed_sample ? "Estimated gain" : "Gain"}, with its 95% interval</dt>
          <dd>
            {points(main.gain)}{" "}
            <small>
              {points(main.low)} to {points(main.high)} points
            </small>
          </dd>
        </div>
        <div>
          <dt>Cases</dt>
          <dd>
            {main.fixed} fixed <small>{main.broken} broken</small>
          </dd>
        </div>
      </dl>
      <svg
        className="evidence"
        width="100%"
        height={bottom + 22}
        role="img"
        aria-label="The gain and its 95% interval, against no change"
      >
        {ticks.map((tick) => (
          <g key={tick}>
            <line className={tick ? "grid" : "zero"} x1={x(tick)} x2={x(tick)} y1={0} y2={bottom} />
            <text x={x(tick)} y={bottom + 16} textAnchor="middle">
              {tick ? points(tick) : "0"}
            </text>
          </g>
        ))}
        {comparisons.map((each, at) => {
          const [y, gain] = [ROW * (at + 1) - 8, each.gain];
          return (
            <g key={at} className={at ? "side" : "side main"}>
              <line x1={x(each.low)} x2={x(each.high)} y1={y} y2={y} />
              <circle cx={x(gain)} cy={y} r={6} />
              <text x="5%" y={y - 12}>
                {roleOf(each)}: {points(gain)} on {each.cases} {SPLITS[each.split]} cases
              </text>
            </g>
          );
        })}
      </svg>
      {main.fixed_sample && (
        <p className="quiet">
          The test decided that there is a gain. The estimate measures its size afterwards, on other cases.
        </p>
      )}
      {notes.map((note) => (
        <p className="quiet" key={note}>
          <Message text={note} />
        </p>
      ))}
    </Card>
  );
}
