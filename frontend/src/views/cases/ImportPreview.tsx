import { Link } from "wouter";
import type { Imported } from "../../api/schema";
import { Message, Table } from "../../ui/basics";
import { counted, number } from "../../ui/format";
import { Text } from "../../ui/Text";

/** What adding some cases would do. It comes from a dry run that restores the removed ones. */
export function ImportPreview({ of }: { of: Imported }) {
  const conflicts = of.conflicts.length;
  return (
    <div className="stack" role="status">
      <p>
        <b>This adds {counted(of.added - of.removed, "new case")}.</b>
        {of.duplicates > 0 && ` It skips ${number(of.duplicates)} that you have already, and keeps your edits to them.`}
        {of.unanswered > 0 && ` ${counted(of.unanswered, "case")} would have no expected answer.`}
      </p>
      <Table heads={["Input", "Expected"]}>
        {of.sample.map((row, at) => (
          <tr key={at}>
            <td>
              <Text short>{row.input ?? ""}</Text>
            </td>
            <td>
              <Text short>{row.expected ?? ""}</Text>
            </td>
          </tr>
        ))}
      </Table>
      {of.removed > 0 && (
        <div className="notice warn stack">
          <p>It holds {counted(of.removed, "case")} that you removed earlier:</p>
          <ul>
            {of.removed_sample.map((each) => (
              <li key={each.id}>{each.input}</li>
            ))}
            {of.removed > of.removed_sample.length && <li>and {number(of.removed - of.removed_sample.length)} more</li>}
          </ul>
          <label>
            <input type="checkbox" name="restore" /> Bring {of.removed === 1 ? "it" : "them"} back
          </label>
        </div>
      )}
      {conflicts > 0 && (
        <div className="notice warn stack">
          <p>
            {counted(conflicts, "input")} would have more than one expected answer. All are kept, so one of them will
            always count as wrong until you correct or remove it.
          </p>
          <ul>
            {of.conflict_sample.map((same) => (
              <li key={same[0]?.id}>
                {same[0]?.input}: {same.map((each) => `“${each.expected}”`).join(" and ")}
              </li>
            ))}
            {conflicts > of.conflict_sample.length && <li>and {number(conflicts - of.conflict_sample.length)} more</li>}
          </ul>
        </div>
      )}
      {of.notes.map((note) => (
        <p className="notice" key={note}>
          <Message text={note} />
        </p>
      ))}
    </div>
  );
}

export function ImportResult({ of }: { of: Imported }) {
  return (
    <p className="notice good" role="status">
      Added {counted(of.added, "case")}: {number(of.learn)} to learn from, and {number(of.heldout)} held out.{" "}
      {of.suggested_scorer && `The ${of.suggested_scorer} scorer would suit them better: set it in asi.toml. `}
      {of.conflicts.length > 0 && <Link href="/results?show=suspect">Settle the conflicting answers</Link>}
    </p>
  );
}
