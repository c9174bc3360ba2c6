import { api, Refusal } from "../api/client";
import { useAction } from "../api/queries";
import type { RunView } from "../api/schema";
import { Button, Problem } from "./basics";
import { Act, Ask } from "./forms";
import { userName } from "./names";

/** Keyed by the run, so that no open dialog or refusal outlives the run that it was about. */
export function Steering({ run }: { run: RunView }) {
  return <Controls key={run.id} run={run} />;
}

function Controls({ run }: { run: RunView }) {
  const params = { path: { run_id: run.id } };
  const isUnderWay = ["queued", "running", "waiting"].includes(run.status);
  return (
    <>
      {isUnderWay && <Act act={() => api.POST("/api/runs/{run_id}/pause", { params })}>Pause</Act>}
      {["paused", "failed"].includes(run.status) && <Resume run={run} />}
      {(isUnderWay || run.status === "paused") && (
        <Ask
          title="Cancel this run? It cannot be resumed."
          label="Cancel the run"
          verb="End it"
          act={() => api.POST("/api/runs/{run_id}/cancel", { params })}
        >
          <p className="line">{run.input}</p>
          {run.user && <p className="quiet">From {userName(run.user)}</p>}
        </Ask>
      )}
    </>
  );
}

function Resume({ run }: { run: RunView }) {
  const resume = useAction((keep_version: boolean) =>
    api.POST("/api/runs/{run_id}/resume", { params: { path: { run_id: run.id } }, body: { keep_version } }),
  );
  const mustStay = resume.error instanceof Refusal && resume.error.code === "version_changed";
  return (
    <>
      <Button className="primary" disabled={resume.isPending} onClick={() => resume.mutate(mustStay)}>
        {resume.isPending ? "Resuming…" : mustStay ? `Resume on version ${run.version}` : "Resume"}
      </Button>
      {resume.error && (
        <div className="whole-row">
          <Problem error={resume.error} />
        </div>
      )}
    </>
  );
}
