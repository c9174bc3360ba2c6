import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { api, unwrap } from "../api/client";
import { queryClient } from "../api/queries";
import type { JobView } from "../api/schema";
import "../styles/jobs.css";
import { Badge, Message } from "./basics";
import { cost, counted, moment } from "./format";
import { Ask } from "./forms";
import { Proposed, standingOf } from "./Proposed";
import { useDraft } from "./useDraft";

/** The stream of changes leaves out a job's progress, or every screen would be read again at each model call. */
export const POLL_MS = 500;

/** The newest first. */
export const useJobs = () =>
  useQuery({
    queryKey: ["jobs"],
    queryFn: () => unwrap(api.GET("/api/jobs")),
    refetchInterval: (query) => query.state.data?.some((job) => job.status === "running") && POLL_MS,
  });

/**
 * The job that was last started from one place on the page, as it stands now. Give `follow` the server's reply to
 * the request that starts it. The place remembers its job through reloads, until `forget`.
 */
export function useJob(place: string) {
  const [id, setId, forget] = useDraft<string | null>(`job/${place}`, null);
  const job = useJobs().data?.find((each) => each.id === id);
  function follow(started: JobView) {
    queryClient.setQueryData<JobView[]>(["jobs"], (jobs = []) =>
      jobs.some((each) => each.id === started.id) ? jobs : [started, ...jobs],
    );
    setId(started.id);
  }
  return { job, follow, forget };
}

/** A job's present state, in the flow of the page. `alone` is for the job's own screen. */
export function JobStatus({ job, alone = false }: { job?: JobView; alone?: boolean }) {
  if (!job) return null;
  const isRunning = job.status === "running";
  const [tone, words] = stateOf(job);
  return (
    <section className="card job" aria-label={job.title}>
      <div className="row" role="status">
        <h2>{alone ? job.title : <Link href={`/jobs/${job.id}`}>{job.title}</Link>}</h2>
        <Badge of={tone}>{words}</Badge>
        <span className="quiet">
          {[moment(job.started_at), job.usage && cost(job.usage)].filter(Boolean).join(" · ")}
        </span>
      </div>
      {isRunning && (
        <label className="stack quiet">
          {job.stage}
          <progress max={job.total || 1} value={job.total ? job.done : undefined} />
        </label>
      )}
      {job.error && (
        <p className="notice bad text">
          <Message text={job.error} />
        </p>
      )}
      {linesOf(job).map((line, at) => (
        <p key={at}>
          <Message text={line} />
        </p>
      ))}
      {job.proposal && !isRunning && <Proposed proposal={job.proposal} />}
      {isRunning && (
        <div className="row">
          <Ask
            label="Cancel the job"
            title={`Cancel “${job.title}”?`}
            verb="Stop it"
            act={() => api.POST("/api/jobs/{job_id}/cancel", { params: { path: { job_id: job.id } } })}
          >
            <p>
              Any proposal that it has filed is withdrawn. Its finished calls are stored, and a new job reuses them.
            </p>
          </Ask>
        </div>
      )}
    </section>
  );
}

/** A tone and a few words. */
function stateOf({ status, kind, proposal, result }: JobView): [string, string] {
  if (status !== "done") return [status, status];
  if (proposal) return standingOf(proposal);
  if (kind === "estimate") return ["plain", "estimate"];
  if (result && "score" in result && (result.stopped || result.errors)) return ["cut short", "partly scored"];
  return kind === "eval" || kind === "insights" ? ["done", "done"] : ["plain", "no change"];
}

function linesOf({ status, kind, proposal, result, notes = [] }: JobView): string[] {
  if (kind === "cycle") return notes;
  if (status === "running") return notes.slice(-1);
  if (status === "cancelled") return ["Nothing went live. Its finished calls are stored, and a new job reuses them."];
  if (!result) return status === "done" ? notes : [];
  if ("verdict" in result) return !proposal || proposal.status === "pending" ? result.reasons : [];
  const errors = Object.entries(result.error_messages).map(([cause, count]) => `${counted(count, "error")}: ${cause}`);
  return [result.summary, ...(result.stopped ? [result.stopped] : []), ...errors];
}
