import type { ReactNode } from "react";
import { Link } from "wouter";
import { api } from "../api/client";
import { useRead } from "../api/queries";
import type { Feedback, PromptBuilt, RunDetail } from "../api/schema";
import { Badge, Card, Loaded, Message, Text, View } from "../ui/basics";
import { asText, between, cost, counted, moment, percent, seconds } from "../ui/format";
import { Steering, Thumbs } from "../ui/RunControls";
import { versionOf } from "./Runs";

export function Run({ id }: { id: string }) {
  const query = useRead(["run", id], () => api.GET("/api/runs/{run_id}", { params: { path: { run_id: id } } }));
  const run = query.data;
  const actions = run && (
    <>
      <Steering run={run} />
      <Link className="button" href={`/canvas?run=${run.id}`}>
        See on the canvas
      </Link>
    </>
  );
  return (
    <View title="Run" about={run && <Facts run={run} />} actions={actions}>
      <Loaded query={query}>{(run) => <Story run={run} />}</Loaded>
    </View>
  );
}

function Facts({ run }: { run: RunDetail }) {
  const took = run.ended_at && seconds(between(run.started_at, run.ended_at));
  const facts = [run.id, versionOf(run), run.user && `user ${run.user}`, moment(run.started_at), took, cost(run.usage)];
  return (
    <>
      <Badge of={run.status} /> {run.cut_short && <Badge of="cut short" />} {facts.filter(Boolean).join(" · ")}{" "}
      {run.parent && <Link href={`/runs/${run.parent}`}>Its parent</Link>}
    </>
  );
}

function Story({ run }: { run: RunDetail }) {
  return (
    <>
      <div className="columns">
        <Card title="Input">
          {run.history.length > 0 && <pre>{run.history.map((turn) => `${turn.role}: ${turn.text}`).join("\n")}</pre>}
          <Text>{run.input}</Text>
          {Object.keys(run.variables).length > 0 && <pre>{asText(run.variables)}</pre>}
        </Card>
        <Card title={run.error ? "Error" : "Output"}>
          {run.error ? (
            <p>
              <Message text={run.error} />
            </p>
          ) : (
            <Text>{run.output || "None yet."}</Text>
          )}
          <Thumbs runId={run.id} rating={run.feedback.findLast((each) => each.rating !== null)?.rating ?? null} />
          {run.feedback.map((each) => (
            <Said key={each.id} feedback={each} />
          ))}
        </Card>
      </div>
      <Card title="Timeline">
        {!run.events.length && <p className="quiet">No step has been recorded.</p>}
        <ol className="timeline">
          {run.events.map((event, at) => {
            const [title, body] = told(event, run) ?? [];
            return (
              title && (
                <li key={at} className={event.type}>
                  <span className="quiet">+{seconds(between(run.started_at, event.at))}</span>
                  <div className="stack">
                    <div>{title}</div>
                    {typeof body === "string" ? body && <pre>{body}</pre> : body}
                  </div>
                </li>
              )
            );
          })}
        </ol>
      </Card>
    </>
  );
}

function Said({ feedback }: { feedback: Feedback }) {
  const parts = [
    feedback.rating !== null && `rated it ${percent(feedback.rating)}`,
    feedback.correction && `corrected: ${feedback.correction}`,
    feedback.expected && `expected: ${feedback.expected}`,
    feedback.comment && `said: ${feedback.comment}`,
    feedback.completed !== null && `the task was ${feedback.completed ? "done" : "not done"}`,
    feedback.outcome && `it turned out ${feedback.outcome}`,
  ];
  return <p className="quiet text">{`${feedback.user ?? "The operator"} ${parts.filter(Boolean).join("; ")}`}</p>;
}

/** A heading and a body, or nothing for an event that is only bookkeeping. */
function told(event: RunDetail["events"][number], run: RunDetail): [ReactNode, ReactNode?] | undefined {
  switch (event.type) {
    case "step_started":
      return [`Step ${event.step}${event.attempt > 1 ? `, attempt ${event.attempt}` : ""}`];
    case "prompt_built":
      return [`Prompt for ${event.model}`, <Prompt key="prompt" built={event} run={run} />];
    case "model_replied":
      return [
        `The model replied${event.finish === "stop" ? "" : ` (${event.finish})`} · ${cost(event.usage)}`,
        event.message.text,
      ];
    case "function_returned":
      return [`Your function returned${event.usage.calls ? ". No model call was captured." : ""}`, event.message.text];
    case "call_failed":
      return [`A request gave no reply · ${cost(event.usage)}`, event.error];
    case "sampled":
      return [`Asked again, to gauge confidence · ${cost(event.usage)}`, event.message.text];
    case "history_summarised":
      return [`Earlier turns were summarised · ${cost(event.usage)}`, event.message.text];
    case "confidence_scored":
      return [event.confidence === null ? "No confidence score" : `Confidence ${percent(event.confidence)}`];
    case "shortcut_taken":
      return [`A classifier answered, ${percent(event.confidence)} sure. The model was not asked.`];
    case "tool_called":
      return [`Called ${event.call.name}`, event.call.unreadable ?? asText(event.call.arguments)];
    case "tool_returned":
      return [
        <>
          {event.name} <Badge of={event.outcome} />
        </>,
        event.result,
      ];
    case "guarded":
      return [`Stopped by the ${event.guard} guard`];
    case "question_asked":
      return ["Asked a person", event.question];
    case "question_answered":
      return ["A person answered", event.answer];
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
    case "step_finished":
      return [`Finished ${event.step}`, event.output === run.output ? "" : asText(event.output)];
    case "step_failed":
      return [`${event.step} failed`, event.error];
    case "run_resumed":
      return [event.switched_from ? `Resumed on version ${event.version}, from ${event.switched_from}` : "Resumed"];
  }
}

/** The messages of the first request that the prompt was sent in. */
function Prompt({ built, run }: { built: PromptBuilt; run: RunDetail }) {
  const { entries, messages } = run.trajectory;
  const call = entries.find(
    (entry) => entry.type === "model_call" && entry.step === built.step && between(built.at, entry.started_at) >= 0,
  );
  const sent =
    call?.type === "model_call" ? call.messages.flatMap(({ start, stop }) => messages.slice(start, stop)) : [];
  const left = built.left_out.length ? `, ${built.left_out.length} left out for room` : "";
  return (
    <details>
      <summary>
        Instructions, {counted(built.tools.length, "tool")} and {counted(built.included.length, "piece")} of context
        {left}
      </summary>
      <div className="stack">
        {!sent.length && <p className="quiet">The prompt's text was not recorded.</p>}
        {sent.map((message, at) => (
          <div key={at}>
            <span className="quiet">{message.role}</span>
            <pre>
              {message.text || message.calls.map((each) => `${each.name} ${asText(each.arguments)}`).join("\n")}
            </pre>
          </div>
        ))}
        {built.tools.length > 0 && <p>Tools: {built.tools.join(", ")}</p>}
        {built.included.map((item) => (
          <span key={item.kind + item.ref} className="quiet">
            {`${item.kind.replace("_", " ")} ${item.ref} · about ${counted(item.tokens, "token")}`}
          </span>
        ))}
      </div>
    </details>
  );
}
