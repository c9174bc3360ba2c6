import { Link } from "wouter";
import { api } from "../api/client";
import { useRead } from "../api/queries";
import type { JobView } from "../api/schema";
import "../styles/jobs.css";
import { Badge, Message } from "./basics";
import { cost } from "./format";
import { Act } from "./forms";
import { useDraft } from "./useDraft";

/**
 * The job that was last started from one place on the page, as it stands now. Give `follow` the server's reply to
 * the request that starts it. The place remembers its job through reloads, until `forget`.
 */
export function useJob(place: string) {
  const [id, setId, forget] = useDraft<string | null>(`job/${place}`, null);
  const job = useJobs().data?.find((each) => each.id === id);
  return { job, follow: (started: JobView) => setId(started.id), forget };
}

/** The newest first. */
export const useJobs = () => useRead(["jobs"], () => api.GET("/api/jobs"));

/** A job's present state, in the flow of the page. */
export function JobStatus({ job }: { job?: JobView }) {
  if (!job) return null;
  const { result } = job;
  const outcome = result && "verdict" in result ? result : undefined;
  return (
    <section className="card stack job" aria-label={job.title}>
      <div className="row spread" role="status">
        <b>{job.title}</b>
        <Badge of={job.status} />
      </div>
      {job.status === "running" && (
        <label className="stack quiet">
          {job.stage}
          <progress max={job.total || 1} value={job.total ? job.done : undefined} />
        </label>
      )}
      <p>
        <Message text={job.error ?? result?.summary ?? ""} />
      </p>
      <div className="row">
        <span className="quiet grow">{cost(job.usage)}</span>
        {outcome?.proposal_id && (
          <Link className="button primary" href={`/inbox/${outcome.proposal_id}`}>
            Open the proposal
          </Link>
        )}
        {job.status === "running" && (
          <Act act={() => api.POST("/api/jobs/{job_id}/cancel", { params: { path: { job_id: job.id } } })}>
            Cancel the job
          </Act>
        )}
      </div>
    </section>
  );
}
