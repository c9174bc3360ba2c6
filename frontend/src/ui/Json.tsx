import { useState } from "react";
import { counted } from "./format";

const OPEN = { levels: 2, members: 20 };
const MEMBERS_AT_ONCE = 200;

/** A number as it was written, since JavaScript would round a long id. */
class Digits {
  constructor(readonly source: string) {}
}

/** The object or array that the text holds, if it holds one. */
export function parsedJson(text: string): object | undefined {
  if (!/^\s*[{[]/.test(text)) return;
  try {
    return JSON.parse(text, (_, value, context?: { source?: string }) =>
      typeof value === "number" && context?.source ? new Digits(context.source) : value,
    );
  } catch {
    return;
  }
}

export function Json({ value }: { value: unknown }) {
  return (
    <div className="json">
      <Member value={value} level={0} />
    </div>
  );
}

type Props<Value> = { name?: string; value: Value; level: number };

function Member({ name, value, level }: Props<unknown>) {
  const isObject = typeof value === "object" && value !== null && !(value instanceof Digits);
  if (isObject && Object.keys(value).length) return <Fold name={name} value={value} level={level} />;
  return (
    <div className="member">
      <Name name={name} />
      <span className={typeof value === "string" ? "string" : "literal"}>
        {value instanceof Digits ? value.source : typeof value === "string" ? `"${value}"` : JSON.stringify(value)}
      </span>
    </div>
  );
}

const Name = ({ name }: { name?: string }) => name !== undefined && <span className="quiet">{name}: </span>;

function Fold({ name, value, level }: Props<object>) {
  const members = Object.entries(value);
  const [isOpen, setOpen] = useState(level < OPEN.levels && members.length <= OPEN.members);
  const [count, setCount] = useState(MEMBERS_AT_ONCE);
  return (
    <details
      open={isOpen}
      onToggle={(event) => event.target === event.currentTarget && setOpen(event.currentTarget.open)}
    >
      <summary>
        <Name name={name} />
        <span className="quiet">
          {Array.isArray(value) ? `[${counted(members.length, "item")}]` : `{${counted(members.length, "key")}}`}
        </span>
      </summary>
      {isOpen &&
        members.slice(0, count).map(([key, each]) => <Member key={key} name={key} value={each} level={level + 1} />)}
      {isOpen && count < members.length && (
        <button type="button" className="link" onClick={() => setCount(count + MEMBERS_AT_ONCE)}>
          Show more
        </button>
      )}
    </details>
  );
}
