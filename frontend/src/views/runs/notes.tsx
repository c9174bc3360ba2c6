import type { ReactNode } from "react";
import { Link } from "wouter";
import type { ContextItem, PromptBuilt, RunDetail } from "../../api/schema";
import { Badge } from "../../ui/basics";
import { counted, percent } from "../../ui/format";
import { Text } from "../../ui/Text";
import type { Note } from "../../ui/trajectory/outline";

const PIECES: Record<ContextItem["kind"], string> = {
  example: "example",
  turn: "earlier turn",
  summary: "summary",
  fact: "shared fact",
  user_fact: "private fact",
};

/** The events that are neither a step nor a call, and that a person would want to know of. */
export function notesOf(run: RunDetail): Note[] {
  return run.events.flatMap((event) => {
    const [title, body] = told(event, run) ?? [];
    return title ? [{ type: "note", step: event.step, at: event.at, title, body }] : [];
  });
}

function told(event: RunDetail["events"][number], run: RunDetail): [string, ReactNode?] | undefined {
  switch (event.type) {
    case "prompt_built":
      return event.left_out.length || event.unfilled.length ? ["Missing from the prompt", missing(event)] : undefined;
    case "confidence_scored":
      return [event.confidence === null ? "No confidence score" : `Confidence ${percent(event.confidence)}`];
    case "shortcut_taken":
      return ["A classifier answered", `It was ${percent(event.confidence)} sure, so the model was not asked.`];
    case "guarded":
      return [`Stopped by the ${event.guard} guard`];
    case "question_asked":
      return ["Asked a person", <Text key="text">{event.question}</Text>];
    case "question_answered":
      return ["A person answered", <Text key="text">{event.answer}</Text>];
    case "children_spawned":
      return [
        `Started ${counted(event.runs.length, "child run")}`,
        run.children
          .filter((child) => event.runs.includes(child.id))
          .map((child) => (
            <p key={child.id} className="line">
              <Badge of={child.status} /> <Link href={`/runs/${child.id}`}>{child.input}</Link>
            </p>
          )),
      ];
    case "run_resumed":
      return [event.switched_from ? `Resumed on version ${event.version}, from ${event.switched_from}` : "Resumed"];
  }
}

function missing({ left_out, unfilled }: PromptBuilt) {
  const kinds = [...Map.groupBy(left_out, (item) => PIECES[item.kind])];
  return (
    <>
      {kinds.length > 0 && (
        <p>There was no room for {kinds.map(([kind, items]) => counted(items.length, kind)).join(", ")}.</p>
      )}
      {unfilled.length > 0 && (
        <p>The run gave no value for these, so they were sent as typed: {unfilled.join(", ")}.</p>
      )}
    </>
  );
}
