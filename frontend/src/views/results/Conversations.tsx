import { useState } from "react";
import type { Line, SideBySide } from "../../api/schema";
import { Badge, Button } from "../../ui/basics";
import { counted } from "../../ui/format";
import { Text } from "../../ui/Text";

const SPEAKERS: Record<Line["kind"], string> = { user: "User", call: "Tool call", result: "Result", agent: "Agent" };
const TURNS_AT_ONCE = 10;

/** Two versions' conversations, turn by turn. It starts one turn before they part. */
export function Conversations({ of, titles }: { of: SideBySide; titles: string[] }) {
  const { turns, parts_at, calls_part_at } = of;
  const [start, setStart] = useState(Math.max(0, (parts_at ?? 0) - 2));
  const [end, setEnd] = useState(start + TURNS_AT_ONCE);
  return (
    <section className="stack" aria-label="Both conversations">
      <div className="row">
        <b>{parts_at ? `They part at turn ${parts_at}.` : "The two conversations are the same."}</b>
        {start > 0 && <Button onClick={() => setStart(0)}>Show {counted(start, "earlier turn")}</Button>}
      </div>
      {turns.slice(start, end).map((turn, at) => {
        const number = start + at + 1;
        const isShared = !parts_at || number < parts_at;
        return (
          <div key={number} className={number === parts_at ? "turn-pair parting" : "turn-pair"}>
            <div className="quiet">
              Turn {number} {number === parts_at && <Badge of="changed">first difference</Badge>}
              {number === calls_part_at && <Badge of="changed">tool calls differ</Badge>}
            </div>
            <div className="sides">
              {isShared ? (
                <Lines title="Both versions" lines={turn.after} other={turn.after} />
              ) : (
                <>
                  <Lines title={titles[0]} lines={turn.before} other={turn.after} />
                  <Lines title={titles[1]} lines={turn.after} other={turn.before} />
                </>
              )}
            </div>
          </div>
        );
      })}
      {end < turns.length && (
        <Button className="more" onClick={() => setEnd(end + TURNS_AT_ONCE)}>
          Show later turns
        </Button>
      )}
    </section>
  );
}

function Lines({ title, lines, other }: { title?: string; lines: Line[]; other: Line[] }) {
  return (
    <div className="lines">
      <b>{title}</b>
      {!lines.length && <p className="quiet">The conversation had ended.</p>}
      {lines.map((line, at) => (
        <div key={at} className={other[at]?.text === line.text ? "said" : "said warn"}>
          <span>{SPEAKERS[line.kind]}</span>
          <Text exact>{line.text}</Text>
        </div>
      ))}
    </div>
  );
}
