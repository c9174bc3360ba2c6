import { Link } from "wouter";
import { useIdentity } from "../api/queries";
import type { ProposalState } from "../api/schema";
import { Message } from "./basics";
import { counted, percent, points } from "./format";

/** A tone and a few words. */
export function standingOf({ status, proven }: ProposalState): [string, string] {
  if (status === "approved") return proven ? ["proven", "proven and live"] : ["unproven", "live, unproven"];
  if (status === "review") return [status, "waits for you"];
  return [status, status === "pending" ? "not fully tested" : status];
}

/** A proposal as it stands today: its gain, the version that it became, and what to do next. */
export function Proposed({ proposal }: { proposal: ProposalState }) {
  const { id, status, evidence, version, can_be_picked } = proposal;
  const active = useIdentity().data?.version;
  const fate =
    status === "rolled back" ? "was rolled back" : version === active ? "is active" : "later versions build on it";
  return (
    <>
      {version === null ? (
        <p>
          {can_be_picked ? "It is not proven yet. Your blind picks can prove it." : <Message text={proposal.summary} />}
        </p>
      ) : (
        <p>
          It became <Link href="/versions">version {version}</Link>, {fate.startsWith("later") ? "and" : "which"} {fate}
          .
        </p>
      )}
      {evidence && (version !== null || can_be_picked) && (
        <p>
          <b>{points(evidence.gain)} points</b>
          {evidence.disputed === null &&
            `, from ${percent(evidence.baseline_score)} to ${percent(evidence.candidate_score)},`}{" "}
          on {counted(evidence.cases, evidence.split === "heldout" ? "held-out case" : "learn case")}. The 95% range is{" "}
          {points(evidence.low)} to {points(evidence.high)}.
        </p>
      )}
      <div className="row">
        {can_be_picked && (
          <Link className="button primary" href={`/inbox/${id}/picks`}>
            Make the picks
          </Link>
        )}
        <Link className="button" href={`/inbox/${id}`}>
          Open the proposal
        </Link>
      </div>
    </>
  );
}
