import { useState } from "react";
import { api, Refusal } from "../api/client";
import { useAction } from "../api/queries";
import type { Receipt, RunView } from "../api/schema";
import { Button, Message, Problem } from "./basics";
import { Act, Ask, Field } from "./forms";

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
          {run.user && <p className="quiet">From {run.user}</p>}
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

export function Thumbs({ runId, rating }: { runId: string; rating: number | null }) {
  const [receipt, setReceipt] = useState<Receipt>();
  const params = { path: { run_id: runId } };
  const give = (body: { rating?: number; correction?: string; expected?: string; share?: boolean }) =>
    api.POST("/api/runs/{run_id}/feedback", { params, body });
  return (
    <div className="stack">
      <div className="row thumbs">
        <Act aria-pressed={rating === 1} act={() => give({ rating: 1 })} onDone={setReceipt}>
          <Thumb /> Good
        </Act>
        <Act aria-pressed={rating === 0} act={() => give({ rating: 0 })} onDone={setReceipt}>
          <Thumb down /> Bad
        </Act>
        <Ask
          label="Correct"
          title="Correct the agent"
          verb="Remember it"
          act={(values) => give({ correction: values("text"), share: values("share") !== "" })}
          onDone={setReceipt}
        >
          <Field label="What it should know. This applies from the next run." name="text" rows={3} required />
          <Share />
        </Ask>
        <Ask
          label="Make a case"
          title="Turn this run into a case"
          verb="Add the case"
          act={(values) => give({ expected: values("text"), share: values("share") !== "" })}
          onDone={setReceipt}
        >
          <Field label="The right answer" name="text" rows={3} required />
          <Share />
        </Ask>
      </div>
      {receipt && (
        <p className="quiet" role="status">
          <Message text={receipt.notes.join(" ") || "Recorded."} />
        </p>
      )}
    </div>
  );
}

function Share() {
  return (
    <label>
      <input type="checkbox" name="share" /> Share my words with everyone, not only this user or chat
    </label>
  );
}

function Thumb({ down = false }) {
  return (
    <svg className={down ? "thumb down" : "thumb"} viewBox="0 0 16 16" aria-hidden="true">
      <path d="M2 7h3v7H2zM5 7l3-5c1.5 0 2 1 1.700 2.500L9.500 6H13c.8 0 1.300.7 1.100 1.500l-1.200 5.300c-.2.700-.7 1.200-1.400 1.200H5" />
    </svg>
  );
}
