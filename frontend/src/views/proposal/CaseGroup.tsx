import { useState } from "react";
import type { CaseRow as Compared } from "../../api/schema";
import { Badge, Button, Table } from "../../ui/basics";
import { number } from "../../ui/format";
import { Text } from "../../ui/Text";
import { StoredAnswers } from "../results/Answers";
import { AnswerCell, CaseRow, Cell } from "../results/CaseRow";

const ROWS_AT_ONCE = 20;

export function CaseGroup({ title, rows }: { title: string; rows: Compared[] }) {
  const [count, setCount] = useState(ROWS_AT_ONCE);
  return (
    <details className="card" open={title !== "Unchanged"}>
      <summary>
        <h2>
          {title} ({number(rows.length)})
        </h2>
      </summary>
      <div className="stack">
        <Table heads={["Input", "Expected", "Before", "After"]}>
          {rows.slice(0, count).map((row, at) => (
            <Row key={at} of={row} />
          ))}
        </Table>
        {count < rows.length && (
          <Button className="more" onClick={() => setCount(2 * count)}>
            Show more
          </Button>
        )}
      </div>
    </details>
  );
}

function Row({ of }: { of: Compared }) {
  const turn = of.conversations?.parts_at;
  return (
    <CaseRow
      input={of.input}
      about={turn && <Badge of="plain">they part at turn {turn}</Badge>}
      cells={
        <>
          <Cell label="Expected">{of.expected}</Cell>
          <AnswerCell label="Before" answer={{ score: of.before_score, output: of.before }} />
          <AnswerCell label="After" answer={{ score: of.after_score, output: of.after }} />
        </>
      }
    >
      <dl className="sides case-parts">
        {Object.entries({ Input: of.input, Expected: of.expected }).map(([title, text]) => (
          <div key={title}>
            <dt>{title}</dt>
            <dd>
              <Text exact>{text}</Text>
            </dd>
          </div>
        ))}
      </dl>
      {of.before_id && of.after_id && (
        <StoredAnswers id={of.after_id} against={of.before_id} titles={["Before", "After"]} />
      )}
    </CaseRow>
  );
}
