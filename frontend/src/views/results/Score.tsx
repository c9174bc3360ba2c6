import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { api, unwrap } from "../../api/client";
import { refresh } from "../../api/queries";
import { Button, Problem } from "../../ui/basics";
import { JobStatus, useJob } from "../../ui/JobStatus";

const useScoring = (version?: number) => useJob(`score/${version}`);

type Props = { version: number; against?: number; className?: string; onStart?: () => void; children: ReactNode };

/** Starts a job for each version that is not being scored already. */
export function Score({ version, against, className, onStart, children }: Props) {
  const both = [
    { version: against, ...useScoring(against) },
    { version, ...useScoring(version) },
  ];
  const idle = both.filter((each) => each.version && each.job?.status !== "running");
  const start = useMutation({
    async mutationFn() {
      for (const each of idle) each.follow(await unwrap(api.POST("/api/eval", { body: { version: each.version } })));
      await refresh();
    },
    onSuccess: onStart,
  });
  return (
    <>
      <Button className={className} aria-disabled={start.isPending} onClick={() => start.isPending || start.mutate()}>
        {start.isPending || !idle.length ? "Scoring…" : children}
      </Button>
      <Problem error={start.error} />
    </>
  );
}

/** The job's progress, or a failure that the table does not explain already as its `cause`. */
export function ScoringJob({ version, cause }: { version?: number; cause?: string | null }) {
  const { job } = useScoring(version);
  const isNews = job?.status === "running" || (job?.error && !(cause && job.error.includes(cause)));
  return isNews ? <JobStatus job={job} /> : null;
}
