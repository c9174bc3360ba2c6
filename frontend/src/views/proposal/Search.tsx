import type { EditEffect, SearchSummary } from "../../api/schema";
import { Badge, Table } from "../../ui/basics";
import { cost, counted, points } from "../../ui/format";
import { Text } from "../../ui/Text";

/** Why each edit was made, and how the change did beside a copy without it. */
export function Edits({ edits }: { edits: EditEffect[] }) {
  if (!edits.length) return null;
  return (
    <ul className="plain" aria-label="Edits">
      {edits.map((edit, at) => (
        <li key={at}>
          <Text exact>{edit.reason}</Text>
          <p className="quiet">
            {edit.cases > 0 ? (
              <>
                <Badge of={edit.fixed ? "better" : "plain"}>fixes {edit.fixed}</Badge>
                <Badge of={edit.broken ? "worse" : "plain"}>breaks {edit.broken}</Badge> of{" "}
                {counted(edit.cases, "learn case")}
              </>
            ) : (
              "Not measured alone"
            )}{" "}
            · In {edit.parts.join(", ")}
          </p>
        </li>
      ))}
    </ul>
  );
}

export function Search({ account }: { account: SearchSummary }) {
  const causes = Object.entries(account.diagnosis.causes).map(([cause, count]) => `${cause} (${count})`);
  return (
    <details className="card">
      <summary>
        <h2>How it was found</h2>
      </summary>
      <div className="stack">
        <p className="quiet">
          {causes.length > 0 && `Failures in ${account.diagnosis.cases} learn cases: ${causes.join(", ")}. `}The search
          cost {cost(account.usage)}.
        </p>
        <Table heads={["Candidate", "Result", "Gain", "Cases", "Calls"]}>
          {account.ideas.map((candidate, at) => (
            <tr key={at}>
              <td className="wide">
                <Text exact>{candidate.rationale}</Text>
              </td>
              <td className="tight">
                {candidate.is_kept ? "Kept" : "Tried"}
                {candidate.is_addition && ", added to another"}
              </td>
              <td data-label="Gain">{points(candidate.gain)}</td>
              <td data-label="Cases">{candidate.cases}</td>
              <td data-label="Calls">{candidate.usage.calls}</td>
            </tr>
          ))}
        </Table>
      </div>
    </details>
  );
}
