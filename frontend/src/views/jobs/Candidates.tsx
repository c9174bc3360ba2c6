import type { CandidateReport } from "../../api/schema";
import { Badge, Card } from "../../ui/basics";
import { Diff } from "../../ui/Diff";
import { cost, counted, percent, points } from "../../ui/format";
import { Text } from "../../ui/Text";

const DEEPEST_INDENT = 6;

const nameOf = (id: string) => (id === "0" ? "the starting point" : `#${id}`);

/** Each candidate comes under its first parent. */
function inTree(all: CandidateReport[], parent?: string, depth = 0): [CandidateReport, number][] {
  const children = all.filter((each) => each.parents?.[0] === parent);
  return children.flatMap((child) => [[child, depth], ...inTree(all, child.id, depth + 1)]);
}

export function Candidates({ candidates }: { candidates: CandidateReport[] }) {
  return (
    <Card title={`Candidates (${candidates.length - 1})`}>
      <p className="quiet">
        Each is one change to its parent. These scores are on learn cases, and prove nothing: the finalist is then
        tested on others.
      </p>
      <ul className="plain candidates">
        {inTree(candidates).map(([candidate, depth]) => (
          <li key={candidate.id} style={{ marginLeft: 12 * Math.min(depth, DEEPEST_INDENT) }}>
            {depth ? <Candidate candidate={candidate} /> : <Start score={candidate.score} />}
          </li>
        ))}
      </ul>
    </Card>
  );
}

function Start({ score }: { score?: number | null }) {
  return (
    <div className="row">
      <b>The starting point</b>
      <Score score={score} />
    </div>
  );
}

function Score({ score }: { score?: number | null }) {
  return <span className="score">{score == null ? <span className="quiet">not scored</span> : percent(score)}</span>;
}

function Candidate({ candidate }: { candidate: CandidateReport }) {
  const { id, parents = [], gain, cases, rationale, author, usage, diff } = candidate;
  return (
    <details>
      <summary>
        <span className="row">
          <b>#{id}</b>
          <span className="quiet">from {parents.map(nameOf).join(" and ")}</span>
          {cases > 0 && (
            <Badge of={gain > 0 ? "better" : gain < 0 ? "worse" : "plain"}>
              {points(gain)} on {counted(cases, "case")}
            </Badge>
          )}
          {candidate.is_kept && <Badge of="ready">in the finalist</Badge>}
          <Score score={candidate.score} />
        </span>
        <span className="line">{rationale}</span>
      </summary>
      <div className="stack">
        <Text>{rationale}</Text>
        <Diff parts={Object.entries(diff).map(([name, lines]) => ({ name, lines }))} />
        <p className="quiet">
          By {author} · {cost(usage)}
        </p>
      </div>
    </details>
  );
}
