import { Link } from "wouter";
import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import type { ProposalDetail } from "../../api/schema";
import { Badge, Card, Loaded, Message } from "../../ui/basics";
import { Diff } from "../../ui/Diff";
import { moment } from "../../ui/format";
import { Text } from "../../ui/Text";
import { CaseGroup } from "../proposal/CaseGroup";
import { Decision } from "../proposal/Decision";
import { EvidencePlot } from "../proposal/EvidencePlot";
import { Edits, Search } from "../proposal/Search";
import { authorOf } from "../versions/authors";

/** The parts that the canvas shows. */
const DRAWN = /^(workflow|tool)\b/;

export function Proposal({ id }: { id: string }) {
  const query = useRead(["proposal", id], () =>
    api.GET("/api/proposals/{proposal_id}", { params: { path: { proposal_id: id } } }),
  );
  return (
    <Loaded query={query}>
      {(proposal) => (
        <>
          <Heading proposal={proposal} />
          {proposal.comparisons.length > 0 && (
            <EvidencePlot comparisons={proposal.comparisons} notes={proposal.notes} />
          )}
          <Card title="The change">
            {proposal.account && <Edits edits={proposal.account.edits} />}
            <Diff parts={proposal.diff} />
            {proposal.diff.some((part) => DRAWN.test(part.name)) && (
              <p>
                <Link href={`/canvas?proposal=${id}`}>See it on the canvas</Link>
              </p>
            )}
          </Card>
          {Object.entries(proposal.case_groups).map(([title, rows]) => (
            <CaseGroup key={title} title={title} rows={rows} />
          ))}
          {proposal.gates.length > 0 && <Gates proposal={proposal} />}
          {proposal.account && <Search account={proposal.account} />}
        </>
      )}
    </Loaded>
  );
}

function Heading({ proposal }: { proposal: ProposalDetail }) {
  const { undone_by: undone, candidate } = proposal;
  const became = candidate ? ` · ${undone ? "Was" : "Became"} version ${candidate}` : "";
  return (
    <Card>
      <p className="quiet">
        <Badge of={undone ? "plain" : proposal.is_being_tested ? "running" : proposal.status}>
          {proposal.is_being_tested ? "Being tested" : proposal.standing}
        </Badge>{" "}
        By {authorOf(proposal.author)} · On version {proposal.baseline}
        {became} · {proposal.risk} risk · {moment(proposal.created_at)}{" "}
        {proposal.run_id && <Link href={`/runs/${proposal.run_id}`}>The run that asked</Link>}
      </p>
      <h2 className="large text">{proposal.rationale}</h2>
      {proposal.expected_benefit && <Text exact>{proposal.expected_benefit}</Text>}
      <Standing proposal={proposal} />
      <Decision proposal={proposal} />
    </Card>
  );
}

function Standing({ proposal }: { proposal: ProposalDetail }) {
  const { undone_by: undone, ruling } = proposal;
  if (undone)
    return (
      <p className="notice warn">
        This change was undone {moment(undone.at)}, when {authorOf(undone.actor, undone.by)} made version{" "}
        {undone.version} active. {undone.reason}
      </p>
    );
  if (proposal.is_being_tested) return <p>Its test is under way. The result will appear here.</p>;
  if (proposal.needs_testing)
    return <p className="notice warn">Its test has not finished. Testing it again reuses every answer so far.</p>;
  return (
    <>
      <p>
        <Message text={proposal.summary} />
      </p>
      {ruling && (
        <p className="notice">
          {ruling.approved ? "Approved" : "Rejected"} by {authorOf(ruling.actor, ruling.by)}
          {ruling.overrode.length > 0 && `, overriding these gates: ${ruling.overrode.join(", ")}`}.{" "}
          {ruling.approved && (ruling.proven ? "The gain is proven. " : "History shows it as unproven. ")}
          {ruling.reason}
        </p>
      )}
      {proposal.status === "review" && (
        <p className="notice">
          <Message text={proposal.recommendation} />
        </p>
      )}
    </>
  );
}

function Gates({ proposal }: { proposal: ProposalDetail }) {
  return (
    <Card title="Gates">
      <dl className="gates">
        {proposal.gates.map((gate) => (
          <div key={gate.gate}>
            <dt>
              <Badge of={gate.outcome} /> {gate.gate}
            </dt>
            <dd>
              <Message text={gate.reason} />
            </dd>
          </div>
        ))}
      </dl>
    </Card>
  );
}
