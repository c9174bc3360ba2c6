import { useState } from "react";
import { api } from "../../../api/client";
import { Button, Card, Message } from "../../../ui/basics";
import { Act, Field } from "../../../ui/forms";
import { JobStatus, useJob } from "../../../ui/JobStatus";
import type { Parts } from "./Editor";
import { sentence } from "./KeyField";

export function Propose({ work, shown, select }: Parts & { select: (step: string) => void }) {
  const { kept, current, name } = work;
  const { job, follow } = useJob(`workflow/${name ?? ""}`);
  const [review, setReview] = useState(true);
  const marked = (word: string) =>
    shown.graph.boxes.filter((box) => box.difference === word && box.type !== "end").map((box) => box.name);
  const changes = Object.entries({ Adds: marked("added"), Changes: marked("changed"), Removes: shown.removed })
    .filter(([, steps]) => steps.length)
    .map(([verb, steps]) => `${verb} ${steps.join(", ")}.`)
    .join(" ");
  const summary = changes || "Edits the workflow.";
  const isReady = current && !current.is_active && !current.faults.length && !current.clashes.length;
  const wasProposed = kept?.proposed === shown.text;

  async function propose() {
    const { text } = shown;
    const rationale = kept?.why?.trim() || summary.slice(0, 2000);
    const body = { workflow: text, name, rationale, review, seen_version: shown.draft.base };
    const reply = await api.POST("/api/proposals", { body });
    if (reply.data) work.keep({ proposed: text });
    return reply;
  }

  return (
    <Card title="Propose it">
      <p role="status">
        {shown.is_active ? `This is the workflow of version ${shown.draft.base}, the active one.` : summary}
      </p>
      {shown.faults.length > 0 && (
        <ul className="plain" aria-label="To fix first">
          {shown.faults.map(({ step, key, message }, at) => (
            <li key={at} className="notice bad small-buttons">
              {step && <Button onClick={() => select(step)}>{step}</Button>}{" "}
              <Message text={sentence(key ? `${key}: ${message}` : message)} />
            </li>
          ))}
        </ul>
      )}
      <Field
        label="Why"
        rows={2}
        maxLength={2000}
        value={kept?.why ?? ""}
        onInput={(event) => work.keep({ why: event.currentTarget.value })}
      />
      <label>
        <input type="checkbox" checked={review} onChange={() => setReview(!review)} /> Wait for my approval, even if it
        is proven better
      </label>
      <div className="row">
        <Act
          className={wasProposed ? "" : "primary"}
          act={propose}
          onDone={follow}
          {...(!isReady && { disabled: true })}
        >
          {wasProposed ? "Propose it again" : "Propose"}
        </Act>
      </div>
      {kept?.proposed && <JobStatus job={job} />}
    </Card>
  );
}
