import { Link } from "wouter";
import type { RatedRun } from "../../api/schema";
import { Badge, Message } from "../../ui/basics";
import { Feedback } from "../../ui/Feedback";
import { cost } from "../../ui/format";
import { Images } from "../../ui/Images";
import { versionOf } from "../../ui/names";
import { Steering } from "../../ui/RunControls";
import { Text } from "../../ui/Text";

/** `streamed` is the answer so far, while it arrives. */
export function Turn({ run, streamed }: { run: RatedRun; streamed?: string }) {
  const isDone = run.status === "completed";
  const answer = run.output || (run.status === "running" && streamed) || "";
  return (
    <>
      <div className="bubble">
        <Text exact>{run.input}</Text>
        <Images images={run.images} />
      </div>
      <div className="card stack" aria-busy={run.status === "running"}>
        {answer.trim() ? (
          <div className="answer">
            <Text isOpen>{answer}</Text>
          </div>
        ) : (
          isDone && <p className="quiet">The agent's reply was empty.</p>
        )}
        {run.cut_short && (
          <p>
            <Badge of="cut short" /> The reply stopped at the limit on output tokens.
          </p>
        )}
        {!isDone && (
          <p>
            <Badge of={run.status} /> <Message text={run.error ?? ""} />
            {run.status === "waiting" && <Link href="/inbox">It waits for you in the inbox</Link>}
          </p>
        )}
        <p className="quiet">
          {versionOf(run)} · {cost(run.usage)} ·{" "}
          <Link href={`/runs/${run.id}`}>{["running", "queued"].includes(run.status) ? "Watch it" : "Details"}</Link>
        </p>
        {isDone ? (
          <Feedback run={run} />
        ) : (
          <div className="row thumbs">
            <Steering run={run} />
          </div>
        )}
      </div>
    </>
  );
}
