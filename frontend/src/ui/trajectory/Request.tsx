import type { ModelCall, Slice, Trajectory } from "../../api/schema";
import { counted } from "../format";
import { Json } from "../Json";
import { Text } from "../Text";
import { Latest, Said } from "./Messages";

function selected<Item>(items: Item[], slices: Slice[]) {
  return slices.flatMap(({ start, stop }) => items.slice(start, stop).map((item, at) => ({ item, at: start + at })));
}

/** What a model was sent, character for character. */
export function Request({ call, trajectory }: { call: ModelCall; trajectory: Trajectory }) {
  const messages = selected(trajectory.messages, call.messages);
  const tools = selected(trajectory.tools, call.tools);
  if (!messages.length) return <p className="quiet">What the model was sent was not recorded.</p>;
  return (
    <>
      <h3>Sent: {counted(messages.length, "message")}</h3>
      <Latest items={messages} noun="message">
        {({ item }, position) => (
          <Said key={position} message={item}>
            <Text exact>{item.text}</Text>
          </Said>
        )}
      </Latest>
      {tools.length > 0 && <h3>Offered: {counted(tools.length, "tool")}</h3>}
      {tools.map(({ item, at }) => (
        <details key={at}>
          <summary>
            <code>{item.name}</code>
          </summary>
          <Text exact>{item.description}</Text>
          <Json value={item.parameters} />
        </details>
      ))}
    </>
  );
}
