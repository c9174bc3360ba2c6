import { api } from "../../api/client";
import type { Insight } from "../../api/schema";
import { Message } from "../../ui/basics";
import { moment } from "../../ui/format";
import { Act, Ask } from "../../ui/forms";
import { Improve, Limits, limitsOf } from "../../ui/Improve";
import { JobStatus, useJob } from "../../ui/JobStatus";

export const useLook = () => useJob("insights");

export function Look({ label, className }: { label: string; className?: string }) {
  return (
    <Ask
      className={className}
      label={label}
      title="Look through the runs"
      verb="Look"
      act={(values) => api.POST("/api/insights", { body: limitsOf(values) })}
      onDone={useLook().follow}
    >
      <p className="quiet">
        It counts tool errors, loops and complaints for free. Then it sends a sample of the conversations to your model,
        to find other faults. A limit of 0 calls sends nothing.
      </p>
      <Limits />
    </Ask>
  );
}

/** The look while it runs or if it failed, and otherwise what it had to say. */
export function Looking() {
  const { job } = useLook();
  if (job?.status !== "done") return <JobStatus job={job?.status === "cancelled" ? undefined : job} />;
  return (
    <p className="quiet" role="status">
      Last looked {moment(job.started_at)}. <Message text={job.notes?.join(" ") ?? ""} />
    </p>
  );
}

export function Actions({ insight, isFirst = true }: { insight: Insight; isFirst?: boolean }) {
  const params = { path: { insight_id: insight.id } };
  return (
    <div className="row">
      {insight.status === "dismissed" ? (
        <Act act={() => api.POST("/api/insights/{insight_id}/restore", { params })}>Restore</Act>
      ) : (
        <>
          {insight.status !== "fixed" && <Improve insight={insight} className={isFirst ? "primary" : ""} />}
          <Ask
            title="Dismiss this insight?"
            verb="Dismiss"
            act={() => api.POST("/api/insights/{insight_id}/dismiss", { params })}
          >
            <p className="notice text">{insight.title}</p>
            <p className="quiet">It leaves the list, and automatic cycles skip it. You can restore it.</p>
          </Ask>
        </>
      )}
    </div>
  );
}
