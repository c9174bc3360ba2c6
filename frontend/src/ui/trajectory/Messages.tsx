import { type ReactNode, useState } from "react";
import type { Image, Message, ToolCall } from "../../api/schema";
import { counted } from "../format";
import { Images } from "../Images";
import { Json } from "../Json";
import { Text } from "../Text";

const SPEAKERS = { system: "System", user: "User", assistant: "Assistant", tool: "Tool" };
const LATEST = 12;

export function Box({ kind, title, children }: { kind?: string; title: ReactNode; children: ReactNode }) {
  return (
    <div className={`message ${kind ?? ""}`}>
      <div className="speaker">{title}</div>
      {children}
    </div>
  );
}

export function Arguments({ call }: { call: ToolCall }) {
  return call.unreadable === null ? <Json value={call.arguments} /> : <Text exact>{call.unreadable}</Text>;
}

type Spoken = Pick<Message, "role" | "text"> & Partial<Message> & { images?: Image[] };

/** One message. `children` stand in for its text. */
export function Said({ message, about, children }: { message: Spoken; about?: ReactNode; children?: ReactNode }) {
  const { role, text, images, calls = [], answers } = message;
  const title = (
    <>
      {SPEAKERS[role]} {answers?.name} {about}
    </>
  );
  return (
    <Box kind={role} title={title}>
      {text && (children ?? <Text>{text}</Text>)}
      <Images images={images} />
      {calls.map((call, at) => (
        <div key={at}>
          Calls <code>{call.name}</code>
          <Arguments call={call} />
        </div>
      ))}
      {!text && !images?.length && !calls.length && <p className="quiet">The message is empty.</p>}
    </Box>
  );
}

type LatestProps<Item> = { items: Item[]; noun: string; children: (item: Item, at: number) => ReactNode };

/** The first item and the latest, so that a long conversation opens as fast as a short one. The rest open on demand. */
export function Latest<Item>({ items, noun, children }: LatestProps<Item>) {
  const [isOpen, setOpen] = useState(false);
  const from = isOpen ? 0 : items.length - LATEST;
  if (from <= 2) return items.map(children);
  return [
    ...items.slice(0, 1).map(children),
    <button key="more" type="button" className="more" onClick={() => setOpen(true)}>
      Show the {counted(from - 1, noun)} in between
    </button>,
    ...items.slice(from).map((item, at) => children(item, from + at)),
  ];
}
