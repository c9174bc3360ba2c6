import { Link } from "wouter";
import type { OutcomeView } from "../../api/schema";
import { Card, Message } from "../../ui/basics";
import { useInsights } from "../overview/Insights";
import { Prompt } from "./Asked";

/** What a person's picks came to. */
export function Verdict({ id, outcome }: { id: string; outcome: OutcomeView }) {
  const insight = useInsights().data?.find((each) => each.proposal_ids?.includes(id));
  const isLive = outcome.verdict === "approved";
  return (
    <Card>
      <Prompt>{isLive ? `The change is live. Version ${outcome.version} is active.` : "The verdict"}</Prompt>
      <p>
        <Message text={outcome.summary} />
      </p>
      {outcome.verdict === "review" && outcome.recommendation && (
        <p className="notice">
          <Message text={outcome.recommendation} />
        </p>
      )}
      <div className="row">
        <Link className="button primary" href={`/inbox/${id}`}>
          Open the proposal
        </Link>
        {insight && (
          <Link className="button" href={`/insights/${insight.id}`}>
            Watch the fault's rate
          </Link>
        )}
        {outcome.proven && !outcome.evidence?.fixed_sample && (
          <Link className="button" href={`/inbox/${id}/estimate`}>
            Measure the gain with more picks
          </Link>
        )}
      </div>
    </Card>
  );
}
