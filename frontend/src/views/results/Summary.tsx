import type { ResultSummary, Scoring, Totals } from "../../api/schema";
import { Button, Message, Table } from "../../ui/basics";
import { counted, dollars, moment, number, percent, points, tokens } from "../../ui/format";

const share = (score: number | null) => (score === null ? "none" : percent(score));
const scores = ({ score, baseline_score }: Totals) =>
  baseline_score === null ? share(score) : `${percent(baseline_score)} → ${share(score)}`;
const gainOf = ({ score, baseline_score }: Totals) => (score ?? 0) - (baseline_score ?? 0);

export function Figures({ of }: { of: ResultSummary }) {
  const { interval, outcomes } = of;
  const scorings = [of.baseline_scoring, of.scoring].filter((each): each is Scoring => !!each?.cases);
  const isPriced = scorings.every((each) => each.usage.usd);
  const price = ({ usage, cases }: Scoring) =>
    isPriced ? dollars((usage.usd ?? 0) / cases) : number(tokens(usage) / cases);
  return (
    <dl className="figures scores">
      <div>
        <dt>Score on {counted(of.cases, "case")}</dt>
        <dd>{scores(of)}</dd>
      </div>
      {interval && (
        <div>
          <dt>Difference, with its 95% interval</dt>
          <dd>
            {points(gainOf(of))}{" "}
            <small>
              {points(interval.low)} to {points(interval.high)} points
            </small>
          </dd>
        </div>
      )}
      <div>
        <dt>Cases</dt>
        {interval ? (
          <dd>
            {number(outcomes.fixed ?? 0)} fixed <small>{number(outcomes.broken ?? 0)} broken</small>
          </dd>
        ) : (
          <dd>{number(of.wrong)} wrong</dd>
        )}
      </div>
      <div>
        <dt>{isPriced ? "Cost" : "Tokens"} of an answer, over all cases</dt>
        <dd>{scorings.map(price).join(" → ")}</dd>
      </div>
    </dl>
  );
}

/** What a reader must know before trusting the figures. */
export function Caveats({ of }: { of: ResultSummary }) {
  const { scoring, baseline_scoring: baseline } = of;
  return (
    <>
      {[baseline, scoring].map(
        (each, at) =>
          each?.cause && (
            <p key={at} className="notice bad" role="alert">
              {each.cases ? "Some cases could not" : "No case could"} be scored on version {each.version}.{" "}
              <Message text={each.cause} />
            </p>
          ),
      )}
      {scoring && baseline && scoring.conditions !== baseline.conditions && (
        <p className="notice warn">
          The model, the scorer, your code or the agent's memory changed between the two scorings, so a difference may
          not be the versions' doing. Score both again.
        </p>
      )}
    </>
  );
}

export function Provenance({ of }: { of: ResultSummary }) {
  const scorings = [of.baseline_scoring, of.scoring].filter((each) => each !== null);
  return (
    <p className="quiet">
      {scorings.map(({ version, at, repeats }) => (
        <span key={version}>
          Version {version} was scored {moment(at)}
          {repeats > 1 && `, with ${repeats} tries at each case`}.{" "}
        </span>
      ))}
      {of.interval && "A comparison is no proof: only a proposal's test is. "}
      Write your edits from the learn cases, as a held-out case that you have studied is no longer a fair test.
    </p>
  );
}

export function Tags({ of, choose }: { of: ResultSummary; choose: (tag: string) => void }) {
  const isCompared = of.interval !== null;
  const rank = (totals: Totals) => (isCompared ? gainOf(totals) : (totals.score ?? 1));
  const tags = Object.entries(of.tags).sort(([, one], [, other]) => rank(one) - rank(other));
  if (!tags.length) return null;
  const counts = isCompared ? ["Fixed", "Broken"] : ["Wrong"];
  return (
    <details className="card">
      <summary>
        <h2>By tag, the weakest first</h2>
      </summary>
      <Table heads={["Tag", "Score", "Cases", ...counts]}>
        {tags.map(([tag, totals]) => (
          <tr key={tag}>
            <td>
              <Button onClick={() => choose(tag)}>{tag}</Button>
            </td>
            <td className="tight">{scores(totals)}</td>
            <td data-label="Cases">{number(totals.cases)}</td>
            {(isCompared ? [totals.outcomes.fixed, totals.outcomes.broken] : [totals.wrong]).map((count, at) => (
              <td key={at} data-label={counts[at]}>
                {number(count ?? 0)}
              </td>
            ))}
          </tr>
        ))}
      </Table>
    </details>
  );
}
