import { Link, useLocation } from "wouter";
import { api } from "../../api/client";
import { useIdentity, useRead } from "../../api/queries";
import type { CaseRow, ProposalDetail, SearchSummary } from "../../api/schema";
import { Badge, Card, Loaded, Message, Table, Text } from "../../ui/basics";
import { Diff } from "../../ui/Diff";
import { cost, moment, points } from "../../ui/format";
import { Act, Ask, Field } from "../../ui/forms";
import { RollBack } from "../Versions";
import { EvidencePlot } from "./EvidencePlot";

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
            <Diff parts={proposal.diff} />
            <p>
              <Link href={`/canvas?proposal=${id}`}>See it on the canvas</Link>
            </p>
          </Card>
          {proposal.gates.length > 0 && (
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
          )}
          {Object.entries(proposal.case_groups).map(([title, rows]) => (
            <Cases key={title} title={title} rows={rows} />
          ))}
          {proposal.account && <Search account={proposal.account} />}
        </>
      )}
    </Loaded>
  );
}

function Heading({ proposal }: { proposal: ProposalDetail }) {
  const became = proposal.candidate ? ` · Became version ${proposal.candidate}` : "";
  const advice = proposal.ruling_text ?? (proposal.status === "review" && proposal.recommendation);
  return (
    <Card>
      <p className="quiet">
        <Badge of={proposal.status}>{proposal.standing}</Badge> By {proposal.author} · On version {proposal.baseline}
        {became} · {proposal.risk} risk · {moment(proposal.created_at)}{" "}
        {proposal.run_id && <Link href={`/runs/${proposal.run_id}`}>The run that asked</Link>}
      </p>
      <h2 className="large text">{proposal.rationale}</h2>
      <p>
        <Message text={proposal.summary} />
      </p>
      {proposal.expected_benefit && <Text>{proposal.expected_benefit}</Text>}
      {advice && (
        <p className="notice">
          <Message text={advice} />
        </p>
      )}
      <Decision proposal={proposal} />
    </Card>
  );
}

function Decision({ proposal }: { proposal: ProposalDetail }) {
  const [, navigate] = useLocation();
  const seen_version = useIdentity().data?.version;
  const params = { path: { proposal_id: proposal.id } };
  const can = (action: string) => action in proposal.commands;
  const isStale = proposal.baseline !== seen_version;
  const verb = can("Override") ? "Approve anyway" : "Approve";
  const isOpen = can("Approve") || can("Override");
  return (
    <div className="row">
      {isOpen && isStale && (
        <Act className="primary" act={() => api.POST("/api/proposals/{proposal_id}/retest", { params })}>
          Test it on version {seen_version}
        </Act>
      )}
      {isOpen && (
        <Ask
          className={isStale ? "gone" : can("Approve") ? "primary" : undefined}
          shortcut={isStale ? undefined : "a"}
          title={`${verb}?`}
          verb={verb}
          act={(values) =>
            api.POST("/api/proposals/{proposal_id}/approve", {
              params,
              body: { seen_version, reason: values("reason") },
            })
          }
        >
          <p className="quiet">It becomes active from the next run, and you can roll it back.</p>
          <Field label="Reason" name="reason" />
        </Ask>
      )}
      {can("Reject") && (
        <Ask
          shortcut="r"
          title="Reject?"
          verb="Reject"
          act={(values) =>
            api.POST("/api/proposals/{proposal_id}/reject", { params, body: { reason: values("reason") } })
          }
        >
          <Field label="Reason" name="reason" />
        </Ask>
      )}
      {can("Approve") && !isStale && (
        <Ask
          label="Try on live traffic"
          title="Start a live trial"
          verb="Start"
          act={(values) =>
            api.POST("/api/trials", { body: { proposal_id: proposal.id, share: Number(values("share")) / 100 } })
          }
          onDone={() => navigate("/versions")}
        >
          <Field
            label="Its share of traffic, in percent. People's ratings decide."
            name="share"
            type="number"
            min={1}
            max={99}
            defaultValue={50}
            required
          />
        </Ask>
      )}
      {can("Compare answers blind") && (
        <Link className="button" href={`/inbox/${proposal.id}/picks`}>
          Compare answers blind
        </Link>
      )}
      {can("Roll back") && proposal.candidate === seen_version && <RollBack to={proposal.baseline} label="Roll back" />}
    </div>
  );
}

function Cases({ title, rows }: { title: string; rows: CaseRow[] }) {
  return (
    <details className="card" open={title !== "Unchanged"}>
      <summary>
        <h2>
          {title} ({rows.length})
        </h2>
      </summary>
      <Table heads={["Input", "Expected", "Before", "After"]}>
        {rows.map((row, at) => (
          <tr key={at}>
            <td>
              <Text>{row.input}</Text>
            </td>
            <td>
              <Text>{row.expected}</Text>
            </td>
            <Answer text={row.before} score={row.before_score} />
            <Answer text={row.after} score={row.after_score} />
          </tr>
        ))}
      </Table>
    </details>
  );
}

function Answer({ text, score }: { text: string; score: number }) {
  const [tone, mark] = score === 1 ? ["pass", "✓"] : score === 0 ? ["fail", "✗"] : ["review", score.toFixed(2)];
  return (
    <td>
      <div className="scored">
        <Badge of={tone}>{mark}</Badge>
        <Text>{text}</Text>
      </div>
    </td>
  );
}

function Search({ account }: { account: SearchSummary }) {
  const causes = Object.entries(account.diagnosis.causes).map(([cause, count]) => `${cause} (${count})`);
  return (
    <details className="card">
      <summary>
        <h2>How it was found</h2>
      </summary>
      <p className="quiet">
        {causes.length > 0 && `Failures in ${account.diagnosis.cases} learn cases: ${causes.join(", ")}. `}The search
        cost {cost(account.usage)}.
      </p>
      {account.edits.length > 0 && (
        <Table heads={["Edit", "Reason", "Fixes", "Breaks", "Cases"]}>
          {account.edits.map((edit, at) => (
            <tr key={at}>
              <td className="tight">{edit.parts.join(", ")}</td>
              <td className="wide">
                <Text>{edit.reason}</Text>
              </td>
              <td>{edit.cases > 0 && edit.fixed}</td>
              <td>{edit.cases > 0 && edit.broken}</td>
              <td>{edit.cases || "Not measured alone"}</td>
            </tr>
          ))}
        </Table>
      )}
      <Table heads={["Candidate", "Result", "Gain", "Cases", "Calls"]}>
        {account.ideas.map((candidate, at) => (
          <tr key={at}>
            <td className="wide">
              <Text>{candidate.rationale}</Text>
            </td>
            <td className="tight">
              {candidate.is_kept ? "Kept" : "Tried"}
              {candidate.is_addition && " on top"}
            </td>
            <td>{points(candidate.gain)}</td>
            <td>{candidate.cases}</td>
            <td>{candidate.usage.calls}</td>
          </tr>
        ))}
      </Table>
    </details>
  );
}
