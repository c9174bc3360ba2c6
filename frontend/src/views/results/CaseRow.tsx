import { type ReactNode, useState } from "react";
import "../../styles/results.css";
import { Text } from "../../ui/Text";

const TOLERANCE = 0.05;

type Props = {
  input: string;
  /** Badges and remarks, under the input. */
  about?: ReactNode;
  cells: ReactNode;
  /** What opening the row shows. */
  children: ReactNode;
};

/** A case in a table, which opens in place. On a narrow screen, its cells stack. */
export function CaseRow({ input, about, cells, children }: Props) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <tr className={isOpen ? "case open" : "case"}>
        <td className="lead">
          <button type="button" className="opener" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
            <Text short>{input || "(an image)"}</Text>
          </button>
          {about && <div className="about">{about}</div>}
        </td>
        {cells}
      </tr>
      {isOpen && (
        <tr className="opened">
          <td colSpan={4}>
            <div className="stack loose">{children}</div>
          </td>
        </tr>
      )}
    </>
  );
}

export function Cell({ label, children }: { label: string; children: string }) {
  return (
    <td data-label={label}>
      <Text short>{children}</Text>
    </td>
  );
}

export function Mark({ score }: { score: number | null }) {
  if (score === null) return <span className="score-mark warn">error</span>;
  if (score > 0 && score < 1 - TOLERANCE) return <span className="score-mark warn">{score.toFixed(2)}</span>;
  return (
    <span className={`score-mark ${score ? "good" : "bad"}`} role="img" aria-label={score ? "right" : "wrong"}>
      {score ? "✓" : "✗"}
    </span>
  );
}

type Answer = { score: number | null; output: string; reason?: string };

export function AnswerCell({ label, answer }: { label: string; answer: Answer | null }) {
  return (
    <td data-label={label}>
      {answer ? (
        <div className="scored">
          <Mark score={answer.score} />
          <div>
            {(answer.output || answer.score !== null) && <Text short>{answer.output || "(no answer)"}</Text>}
            {answer.reason && (
              <div className="quiet reason">
                <Text short>{answer.reason}</Text>
              </div>
            )}
          </div>
        </div>
      ) : (
        <span className="quiet">Not scored</span>
      )}
    </td>
  );
}
