import { useEffect } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { useAction, useRead } from "../../api/queries";
import type { QuestionDetail } from "../../api/schema";
import { Badge, Button, Card, Loaded, Message, Problem } from "../../ui/basics";
import { moment } from "../../ui/format";
import { Field } from "../../ui/forms";
import { useKeys } from "../../ui/hooks";
import { Steering } from "../../ui/RunControls";
import { Text } from "../../ui/Text";
import { useDraft } from "../../ui/useDraft";

export function Question({ id }: { id: string }) {
  const params = { path: { question_id: id } };
  const query = useRead(["question", id], () => api.GET("/api/questions/{question_id}", { params }));
  return <Loaded query={query}>{(detail) => <Asked key={id} {...detail} />}</Loaded>;
}

/** It is answered once the server's record says so, as the request lasts until the run ends. */
function Asked({ question, run }: QuestionDetail) {
  const [text, setText, discard] = useDraft(`answer/${question.id}`, "");
  const answer = useAction((text: string) =>
    api.POST("/api/questions/{question_id}/answer", { params: { path: { question_id: question.id } }, body: { text } }),
  );
  const isOpen = question.status === "open";
  const send = (text: string) => isOpen && !answer.isPending && answer.mutate(text);
  useKeys(Object.fromEntries(question.options.slice(0, 9).map((option, at) => [at + 1, () => send(option)])));
  useEffect(() => {
    if (text && text === question.answer) discard();
  });

  return (
    <Card>
      <p className="quiet">
        Asked {moment(question.asked_at)} by the step {question.step} of{" "}
        <Link href={`/runs/${question.run_id}`}>{run.user ? `a run for ${run.user}` : "this run"}</Link>
      </p>
      <h2 className="large text">{question.question}</h2>
      {isOpen ? (
        <form
          className="stack"
          onSubmit={(event) => {
            event.preventDefault();
            send(text);
          }}
        >
          <div className="row">
            {question.options.map((option, at) => (
              <Button
                key={at}
                className="option"
                shortcut={at < 9 ? `${at + 1}` : undefined}
                disabled={answer.isPending}
                onClick={() => send(option)}
              >
                {option}
              </Button>
            ))}
          </div>
          <Field
            label={question.options.length ? "Or in your own words" : "Your answer"}
            rows={3}
            required
            value={text}
            onInput={(event) => setText(event.currentTarget.value)}
          />
          <div className="row">
            <Button type="submit" className="primary" disabled={answer.isPending}>
              {answer.isPending ? "Sending…" : "Answer"}
            </Button>
          </div>
          <Problem error={answer.error} />
        </form>
      ) : (
        <Outcome question={question} run={run} unsent={text === question.answer ? "" : text} />
      )}
    </Card>
  );
}

function Outcome({ question, run, unsent }: QuestionDetail & { unsent: string }) {
  return (
    <div className="stack" role="status">
      <h2>{question.status === "answered" ? "Answered" : "It no longer needs an answer"}</h2>
      {question.answer && <Text>{question.answer}</Text>}
      {unsent && <Field label="What you typed, which was not sent" rows={3} readOnly value={unsent} />}
      <h2>The run</h2>
      <div className="row">
        <Badge of={run.status} />
        <Link className="grow" href={`/runs/${run.id}`}>
          See the run
        </Link>
        <Steering run={run} />
      </div>
      {run.error && (
        <p className="notice bad">
          <Message text={run.error} />
        </p>
      )}
      {run.output && <Text>{run.output}</Text>}
    </div>
  );
}
