import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link } from "wouter";
import { api, unwrap } from "../api/client";
import type { JobView } from "../api/schema";
import { Badge, Button, Message } from "./basics";
import { cost, percent } from "./format";
import { Act, Ask, Field } from "./forms";

const POLL_MS = 400;
const MOST_SHOWN = 3;
const MOST_LINES = 6;
const KEY = "asi-dismissed-jobs";

export function Jobs() {
  const [dismissed, setDismissed] = useState(() => localStorage.getItem(KEY)?.split(" ") ?? []);
  const { data: jobs = [] } = useQuery({
    queryKey: ["jobs"],
    queryFn: () => unwrap(api.GET("/api/jobs")),
    refetchInterval: (query) => query.state.data?.some((job) => job.status === "running") && POLL_MS,
  });
  const shown = jobs
    .filter((job) => !dismissed.includes(job.id))
    .filter((job, at) => job.status === "running" || at < MOST_SHOWN);

  function dismiss(id: string) {
    const ids = [id, ...jobs.map((job) => job.id).filter((each) => dismissed.includes(each))];
    localStorage.setItem(KEY, ids.join(" "));
    setDismissed(ids);
  }

  return (
    <aside className="jobs" aria-label="Jobs">
      {shown.map((job) => (
        <Job key={job.id} job={job} dismiss={() => dismiss(job.id)} />
      ))}
    </aside>
  );
}

function describe({ status, error, result, notes }: JobView): string[] {
  if (status === "cancelled") return ["Nothing went live. Finished work is stored, and a new job reuses it."];
  if (error) return [error];
  if (!result) return notes.slice(-1);
  if ("verdict" in result) return result.proposal_id ? [result.summary] : result.reasons.slice(0, MOST_LINES);
  const slices = result.slices.map((slice) => `${slice.name}: ${percent(slice.score)} of ${slice.cases}`);
  return [result.summary, ...(result.stopped ? [result.stopped] : []), ...slices].slice(0, MOST_LINES);
}

function Job({ job, dismiss }: { job: JobView; dismiss: () => void }) {
  const { result } = job;
  const outcome = result && "verdict" in result ? result : undefined;
  return (
    <div className="card stack">
      <div className="row spread" role="status">
        <b>{job.title}</b>
        <Badge of={outcome?.verdict ?? job.status}>{outcome?.verdict === "none" ? "no change" : undefined}</Badge>
      </div>
      {job.status === "running" && (
        <label className="stack quiet">
          {job.stage}
          <progress max={job.total || 1} value={job.total ? job.done : undefined} />
        </label>
      )}
      {describe(job).map((line, at) => (
        <p key={at}>
          <Message text={line} />
        </p>
      ))}
      <div className="row">
        <span className="quiet grow">{cost(result?.usage ?? job.usage)}</span>
        {outcome?.proposal_id && (
          <Link className="button primary" href={`/inbox/${outcome.proposal_id}`} onClick={dismiss}>
            Open the proposal
          </Link>
        )}
        {job.status === "running" ? (
          <Act act={() => api.POST("/api/jobs/{job_id}/cancel", { params: { path: { job_id: job.id } } })}>
            Cancel the job
          </Act>
        ) : (
          <Button onClick={dismiss}>Dismiss</Button>
        )}
      </div>
    </div>
  );
}

export function Improve() {
  const limit = (text: string) => (text ? Number(text) : null);
  return (
    <Ask
      className="primary"
      label="Improve"
      title="Search for a better version"
      verb="Start"
      act={(values) =>
        api.POST("/api/improve", {
          body: {
            max_calls: limit(values("calls")),
            max_usd: limit(values("usd")),
            review: !!values("review"),
            dry_run: !!values("dry"),
            refit: !!values("refit"),
          },
        })
      }
    >
      <p className="quiet">
        It tries candidates on the learn cases, and activates the best one only if it also wins on the held-out cases.
      </p>
      <div className="row">
        <Field label="Limit on model calls" name="calls" type="number" min={0} placeholder="As in asi.toml" />
        <Field label="Limit on dollars" name="usd" type="number" min={0} step="any" placeholder="As in asi.toml" />
      </div>
      <label>
        <input type="checkbox" name="review" /> Let me review it first
      </label>
      <label>
        <input type="checkbox" name="dry" /> Only say what it would cost
      </label>
      <label>
        <input type="checkbox" name="refit" /> Refit: also train on the held-out cases, which leaves no test set
      </label>
    </Ask>
  );
}
