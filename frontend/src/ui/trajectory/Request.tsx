import type { ReactNode } from "react";
import { Link } from "wouter";
import type { Reply } from "../../api/client";
import { useRead } from "../../api/queries";
import type { Message, ModelCall, Origin, Slice, Trajectory } from "../../api/schema";
import { counted } from "../format";
import { Json } from "../Json";
import { Text } from "../Text";
import { Latest, Said } from "./Messages";

/** Asks where the parts of a model call's prompt came from. `entry` is the call's place in the trajectory. */
export type OriginsOf = (entry: number) => Reply<Origin[]>;

const selected = <Item,>(items: Item[], slices: Slice[]) =>
  slices.flatMap(({ start, stop }) => items.slice(start, stop));

type Props = { call: ModelCall; trajectory: Trajectory; originsOf?: OriginsOf };

/** What a model was sent, character for character. */
export function Request({ call, trajectory, originsOf }: Props) {
  const messages = selected(trajectory.messages, call.messages);
  const tools = selected(trajectory.tools, call.tools);
  if (!messages.length) return <p className="quiet">What the model was sent was not recorded.</p>;
  const entry = trajectory.entries.indexOf(call);
  return (
    <>
      <h2>Sent: {counted(messages.length, "message")}</h2>
      {originsOf ? (
        <Traced messages={messages} name={[trajectory.run_id, entry]} read={() => originsOf(entry)} />
      ) : (
        <Prompt messages={messages} origins={[]} />
      )}
      {tools.length > 0 && <h2>Offered: {counted(tools.length, "tool")}</h2>}
      {tools.map((tool, at) => (
        <details key={at}>
          <summary>
            <code>{tool.name}</code>
          </summary>
          <Text exact>{tool.description}</Text>
          <Json value={tool.parameters} />
        </details>
      ))}
    </>
  );
}

function Traced({ messages, name, read }: { messages: Message[]; name: unknown[]; read: () => Reply<Origin[]> }) {
  const { data = [] } = useRead(["origins", ...name], read, { asksOnce: true });
  return <Prompt messages={messages} origins={data} />;
}

function Prompt({ messages, origins }: { messages: Message[]; origins: Origin[] }) {
  const within = Map.groupBy(origins, (origin) => origin.message);
  return (
    <Latest items={messages} noun="message">
      {(message, at) => {
        const parts = partsOf(message.text, within.get(at) ?? []);
        const whole = parts.length === 1 && parts[0]?.origin;
        return (
          <Said key={at} message={message} about={whole && <Source of={whole} />}>
            {parts.map(({ text, origin }, at) => (
              <div key={at} className={origin && !whole ? "part" : undefined}>
                {origin && !whole && <Source of={origin} />}
                <Text exact>{text}</Text>
              </div>
            ))}
          </Said>
        );
      }}
    </Latest>
  );
}

/** All of the text, in order. White space between two parts stays with the first. */
function partsOf(text: string, origins: Origin[]) {
  const points = [...text];
  const parts: { text: string; origin?: Origin }[] = [];
  const addGap = (from: number, to?: number) => {
    const [, space = "", rest = ""] =
      points
        .slice(from, to)
        .join("")
        .match(/^(\s*\n|\s+$)?(.*)/s) ?? [];
    const last = parts.at(-1);
    if (last) last.text += space;
    if (last ? rest : space + rest) parts.push({ text: last ? rest : space + rest });
  };
  origins.forEach((origin, at) => {
    addGap(origins[at - 1]?.stop ?? 0, origin.start);
    parts.push({ text: points.slice(origin.start, origin.stop).join(""), origin });
  });
  addGap(origins.at(-1)?.stop ?? 0);
  return parts;
}

const SOURCES: Record<Origin["kind"], (ref: string) => ReactNode> = {
  backstory: () => "The backstory",
  file: (path) => `The file ${path}`,
  prompt: (name) => `The prompt ${name}`,
  rule: () => "A learned rule",
  fact: (id) => <Link href={`/memory?q=${id}`}>From memory</Link>,
  example: (id) => <Link href={`/cases?q=${id}`}>An example, from the cases</Link>,
  turn: (id) => (id ? <Link href={`/runs/${id}`}>An earlier turn</Link> : "An earlier turn"),
  summary: () => "A summary of earlier turns",
  application: () => "From the application",
  input: () => "This run's input",
};

const Source = ({ of }: { of: Origin }) => <span className="source">{SOURCES[of.kind](of.ref)}</span>;
