import { useState } from "react";
import { api } from "../api/client";
import type { Feedback as Given, RatedRun, Receipt } from "../api/schema";
import { Badge, Message } from "./basics";
import { moment, percent } from "./format";
import { Act, Ask, Field } from "./forms";
import { operatorName, userName } from "./names";
import { Text } from "./Text";
import { useDraft } from "./useDraft";

const wordFor = (rating: number) => (rating === 1 ? "good" : rating === 0 ? "bad" : percent(rating));

export function Rating({ of }: { of: number | null }) {
  return of !== null && <Badge of={of === 1 ? "pass" : of === 0 ? "fail" : "plain"}>{wordFor(of)}</Badge>;
}

/** Rating and correcting a run, and all that anyone has said of it. */
export function Feedback({ run }: { run: RatedRun }) {
  const [receipt, setReceipt] = useState<Receipt>();
  const rate = (rating: number) => () =>
    api.POST("/api/runs/{run_id}/feedback", { params: { path: { run_id: run.id } }, body: { rating } });
  return (
    <div className="stack">
      <div className="row thumbs">
        <Act aria-pressed={run.rating === 1} act={rate(1)} onDone={setReceipt}>
          <Thumb /> Good
        </Act>
        <Act aria-pressed={run.rating === 0} act={rate(0)} onDone={setReceipt}>
          <Thumb down /> Bad
        </Act>
        <Teach run={run} what="correction" onDone={setReceipt} />
        <Teach run={run} what="expected" onDone={setReceipt} />
      </div>
      {receipt && (
        <p className="quiet" role="status">
          <Message text={receipt.notes.join(" ") || "Recorded."} />
        </p>
      )}
      {run.feedback.length > 0 && (
        <ul className="plain feedback" aria-label="Feedback">
          {run.feedback.map((each) => (
            <Said key={each.id} given={each} run={run} />
          ))}
        </ul>
      )}
    </div>
  );
}

const TEACHING = {
  correction: {
    ask: { label: "Correct", title: "Correct the agent", verb: "Remember it" },
    field: "What it should know. This applies from the next run.",
  },
  expected: {
    ask: { label: "Make a case", title: "Turn this run into a case", verb: "Add the case" },
    field: "The right answer",
  },
};

function Teach({ run, what, onDone }: { run: RatedRun; what: keyof typeof TEACHING; onDone: (it: Receipt) => void }) {
  const [text, setText, discard] = useDraft(`feedback/${run.id}/${what}`, "");
  const isTheOperators = run.user === null && run.session === null && !run.imported;
  return (
    <Ask
      {...TEACHING[what].ask}
      act={(values) =>
        api.POST("/api/runs/{run_id}/feedback", {
          params: { path: { run_id: run.id } },
          body: { [what]: values("text"), share: values("share") !== "" },
        })
      }
      onDone={(receipt) => {
        discard();
        onDone(receipt);
      }}
    >
      <Field
        label={TEACHING[what].field}
        name="text"
        rows={3}
        required
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      {isTheOperators ? (
        <p className="quiet">This run is your own, so what you write is used for every user.</p>
      ) : (
        <label>
          <input type="checkbox" name="share" /> Share my words with everyone, not only this user or chat
        </label>
      )}
    </Ask>
  );
}

function Said({ given, run }: { given: Given; run: RatedRun }) {
  const marks = [
    given.rating !== null && `rated it ${wordFor(given.rating)}`,
    given.completed !== null && `said that the task was ${given.completed ? "done" : "not done"}`,
    given.outcome && `said that it turned out ${given.outcome}`,
  ].filter(Boolean);
  const words = { "corrected it": given.correction, "gave the right answer": given.expected, commented: given.comment };
  const written = Object.entries(words).filter(([, text]) => text);
  const isAStrangers = given.user !== null && run.user !== null && given.user !== run.user;
  const standing = given.id === run.rated_in ? "counts" : isAStrangers ? "not counted: another user's run" : "replaced";
  return (
    <li>
      <p>
        <b>{given.user === null ? operatorName(given.by) : userName(given.user)}</b>{" "}
        {[...marks, ...written.map(([verb]) => verb)].join(", ")}{" "}
        {marks.length > 0 && <Badge of={standing === "counts" ? "ready" : standing}>{standing}</Badge>}{" "}
        {given.share && <Badge of="shared" />} <span className="quiet">{moment(given.created_at)}</span>
      </p>
      {written.map(([verb, text]) => (
        <Text key={verb} exact>
          {text ?? ""}
        </Text>
      ))}
    </li>
  );
}

function Thumb({ down = false }) {
  return (
    <svg className={down ? "thumb down" : "thumb"} viewBox="0 0 16 16" aria-hidden="true">
      <path d="M2 7h3v7H2zM5 7l3-5c1.5 0 2 1 1.700 2.500L9.500 6H13c.8 0 1.300.7 1.100 1.500l-1.200 5.300c-.2.700-.7 1.200-1.400 1.200H5" />
    </svg>
  );
}
