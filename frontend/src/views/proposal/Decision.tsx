import { Link, useLocation } from "wouter";
import { api } from "../../api/client";
import { useIdentity } from "../../api/queries";
import type { ProposalDetail } from "../../api/schema";
import { Act, Ask, Field } from "../../ui/forms";
import { JobStatus, useJob } from "../../ui/JobStatus";
import { RollBack } from "../versions/RollBack";
import { useReason } from "../versions/useReason";

export function Decision({ proposal }: { proposal: ProposalDetail }) {
  const [, navigate] = useLocation();
  const seen_version = useIdentity().data?.version;
  const params = { path: { proposal_id: proposal.id } };
  const can = (action: string) => action in proposal.commands;
  const isStale = proposal.baseline !== seen_version;
  const verb = can("Override") ? "Approve anyway" : "Approve";
  const isOpen = can("Approve") || can("Override");
  const { job, follow } = useJob(`test/${proposal.id}`);
  const reason = useReason(proposal.id);
  const isBeingTested = proposal.is_being_tested || job?.status === "running";
  const needsTest = isOpen && (isStale || proposal.needs_testing);
  return (
    <>
      {isOpen && job?.status !== "done" && <JobStatus job={job} />}
      <div className="row">
        {needsTest && !isBeingTested && (
          <Act
            className="primary"
            act={() => api.POST("/api/proposals/{proposal_id}/retest", { params })}
            onDone={follow}
          >
            {isStale ? `Test it on version ${seen_version}` : "Test it"}
          </Act>
        )}
        {isOpen && (
          <Ask
            className={isStale ? "gone" : can("Approve") && !needsTest ? "primary" : undefined}
            shortcut={isStale ? undefined : "a"}
            title={`${verb}?`}
            verb={verb}
            onDone={reason.discard}
            act={(values) =>
              api.POST("/api/proposals/{proposal_id}/approve", {
                params,
                body: { seen_version, reason: values("reason") },
              })
            }
          >
            {!proposal.has_proof && <p className="notice warn">No test on your cases has proven a gain.</p>}
            <p className="quiet">
              It replaces version {seen_version} from the next run, in the prompt files too. You can roll it back.
            </p>
            {reason.field}
          </Ask>
        )}
        {can("Reject") && (
          <Ask
            shortcut="r"
            title="Reject?"
            verb="Reject"
            onDone={reason.discard}
            act={(values) =>
              api.POST("/api/proposals/{proposal_id}/reject", { params, body: { reason: values("reason") } })
            }
          >
            {reason.field}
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
        {proposal.undone_by && proposal.candidate && (
          <RollBack to={proposal.candidate} label={`Return to version ${proposal.candidate}`} />
        )}
        {proposal.candidate && (
          <Link className="button" href={`/results?version=${proposal.candidate}&against=${proposal.baseline}`}>
            Compare on every case
          </Link>
        )}
        {can("Roll back") && proposal.candidate === seen_version && (
          <RollBack to={proposal.baseline} label="Roll back" />
        )}
      </div>
    </>
  );
}
