import type { ComponentProps } from "react";
import type { CommandRun, ToolUse, Trajectory } from "../../api/schema";
import { Badge, Message } from "../basics";
import { asText, counted, dollars, number, seconds } from "../format";
import { Text } from "../Text";
import { Arguments, Box, Latest, Said } from "./Messages";
import { type Entry, faultOf, type Row, usageOf } from "./outline";
import { type OriginsOf, Request } from "./Request";

const OUTCOMES: Record<string, string> = {
  recorded: "a recorded result",
  not_run: "not run",
  answered: "a person answered",
  passed_on: "left to the application",
};

export function Detail({ row, trajectory, originsOf }: { row: Row; trajectory: Trajectory; originsOf?: OriginsOf }) {
  const { subject } = row;
  const usage = usageOf(subject ? (subject.type === "note" ? [] : [subject]) : trajectory.entries);
  const facts = [
    row.end === undefined
      ? subject?.type !== "note" && "not finished"
      : row.end > row.start && seconds((row.end - row.start) / 1000),
    !subject && usage.calls && counted(usage.calls, "model call"),
    usage.input_tokens && `${number(usage.input_tokens)} tokens in, ${number(usage.output_tokens)} out`,
    usage.usd && dollars(usage.usd),
  ];
  return (
    <>
      <p>
        <b>{row.title}</b> <span className="quiet">{facts.filter(Boolean).join(" · ")}</span>
      </p>
      {!subject && <Transcript trajectory={trajectory} />}
      {subject?.type === "note" && subject.body}
      {subject?.type === "model_call" && <Call call={subject} trajectory={trajectory} originsOf={originsOf} />}
      {subject?.type === "tool_use" && <Tool use={subject} />}
      {subject?.type === "command_run" && <Command run={subject} />}
      {subject?.type === "step" && <Failure error={subject.error} />}
      {subject?.type === "step" && subject.output !== null && (
        <Box title="Output">
          <Text>{asText(subject.output)}</Text>
        </Box>
      )}
    </>
  );
}

function Failure({ error }: { error: string | null }) {
  return (
    error && (
      <p className="notice bad">
        <Message text={error} />
      </p>
    )
  );
}

/** Each turn as the user saw it, with what the agent did in between. */
function Transcript({ trajectory }: { trajectory: Trajectory }) {
  const { input, output, images, entries, exchanges, error } = trajectory;
  const turns = exchanges.length ? exchanges : [{ input, output, entries: { start: 0, stop: entries.length } }];
  const isAction = (entry: Entry) => entry.type === "tool_use" || entry.type === "command_run";
  return (
    <>
      <Latest items={turns} noun="turn">
        {(turn, at) => (
          <div key={at} className="stack">
            <Said message={{ role: "user", text: turn.input, images: at ? [] : images }} />
            <Latest items={entries.slice(turn.entries.start, turn.entries.stop).filter(isAction)} noun="call">
              {(entry, at) =>
                entry.type === "tool_use" ? <Tool key={at} use={entry} /> : <Command key={at} run={entry} />
              }
            </Latest>
            {turn.output && <Said message={{ role: "assistant", text: turn.output }} />}
          </div>
        )}
      </Latest>
      <Failure error={error} />
    </>
  );
}

function Call(props: ComponentProps<typeof Request>) {
  const { call } = props;
  const fault = faultOf(call);
  return (
    <>
      <Request {...props} />
      {(call.reply || call.error) && <h2>Reply</h2>}
      {call.reply && <Said message={call.reply} about={fault && <Badge of="failed">{fault}</Badge>} />}
      <Failure error={call.error} />
    </>
  );
}

function Tool({ use }: { use: ToolUse }) {
  const fault = faultOf(use);
  const remark = fault ?? (use.outcome ? OUTCOMES[use.outcome] : "no result");
  const title = (
    <>
      Tool <code>{use.call.name}</code> {remark && <Badge of={fault ? "failed" : remark}>{remark}</Badge>}
    </>
  );
  return (
    <Box kind={fault ? "tool faulty" : "tool"} title={title}>
      <Arguments call={use.call} />
      {use.result && (
        <>
          <div className="speaker">{fault ? "Error" : "Result"}</div>
          <Text>{use.result}</Text>
        </>
      )}
    </Box>
  );
}

function Command({ run }: { run: CommandRun }) {
  const ending = run.status === null ? "was stopped" : `ended with status ${run.status}`;
  return (
    <Box kind={faultOf(run) ? "tool faulty" : "tool"} title={`The command ${ending}`}>
      {run.stderr && <Text exact>{run.stderr}</Text>}
      {run.changes.map(({ path, kind, diff }) => (
        <details key={path}>
          <summary>
            <Badge of={kind} /> <code>{path}</code>
          </summary>
          <div className="mono">
            <Text exact>{diff}</Text>
          </div>
        </details>
      ))}
    </Box>
  );
}
