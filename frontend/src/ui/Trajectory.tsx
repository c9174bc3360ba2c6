import { type KeyboardEvent, useMemo, useState } from "react";
import type { Trajectory as Recorded } from "../api/schema";
import "../styles/trajectory.css";
import { Badge } from "./basics";
import { seconds } from "./format";
import { Detail } from "./trajectory/Detail";
import { type Note, outlineOf, type Row } from "./trajectory/outline";
import type { OriginsOf } from "./trajectory/Request";

const ROWS_AT_ONCE = 60;

type Props = {
  trajectory: Recorded;
  /** What else happened on the way, such as a question to a person. */
  notes?: Note[];
  originsOf?: OriginsOf;
};

/** What happened in a run: an outline in time order, and all that is known of the chosen row. */
export function Trajectory({ trajectory, notes, originsOf }: Props) {
  const rows = useMemo(() => outlineOf(trajectory, notes ?? []), [trajectory, notes]);
  const [key, setKey] = useState(rows[0].key);
  const [count, setCount] = useState(ROWS_AT_ONCE);
  const chosen = rows.find((row) => row.key === key) ?? rows[0];
  return (
    <div className="trajectory">
      <div className="panes">
        <div className="outline">
          <div role="tablist" aria-label="Steps and calls" aria-orientation="vertical" onKeyDown={moveFocus}>
            {rows.slice(0, count).map((row) => (
              <Tab key={row.key} row={row} whole={rows[0]} isChosen={row === chosen} choose={() => setKey(row.key)} />
            ))}
          </div>
          {count < rows.length && (
            <button type="button" className="link" onClick={() => setCount(rows.length)}>
              Show the other {rows.length - count}
            </button>
          )}
        </div>
        <div role="tabpanel" aria-label={chosen.title} className="stack">
          <Detail key={chosen.key} row={chosen} trajectory={trajectory} originsOf={originsOf} />
        </div>
      </div>
    </div>
  );
}

function moveFocus(event: KeyboardEvent<HTMLElement>) {
  const tabs = [...event.currentTarget.children] as HTMLElement[];
  const at = tabs.indexOf(event.target as HTMLElement);
  const next = tabs[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: tabs.length - 1 }[event.key] ?? -1];
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
}

function Tab({ row, whole, isChosen, choose }: { row: Row; whole: Row; isChosen: boolean; choose: () => void }) {
  const share = (from: number, to: number) => `${(100 * (to - from)) / ((whole.end ?? 0) - whole.start || 1)}%`;
  return (
    <button
      type="button"
      role="tab"
      aria-selected={isChosen}
      tabIndex={isChosen ? 0 : -1}
      className={row.subject?.type}
      onClick={choose}
    >
      <span className="line" style={{ paddingLeft: 12 * row.depth }}>
        {row.title} {row.fault && <Badge of="failed">{row.fault}</Badge>}
      </span>
      <small>
        {[row.cost, row.end && row.end > row.start && seconds((row.end - row.start) / 1000)]
          .filter(Boolean)
          .join(" · ")}
      </small>
      <span
        className="bar"
        style={{ left: share(whole.start, row.start), width: share(row.start, row.end ?? row.start) }}
      />
    </button>
  );
}
