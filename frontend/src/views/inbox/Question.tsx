import { useState } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { useAction, useWaiting } from "../../api/queries";
import { Badge, Button, Card, Empty, Text } from "../../ui/basics";
import { moment } from "../../ui/format";
import { Field, Form, type Values } from "../../ui/forms";
import { useKeys } from "../../ui/hooks";

export function Question({ id }: { id: string }) {
  const open = useWaiting().questions.find((each) => each.id === id);
  const [root, setRoot] = useState<string>();
  const answer = useAction((values: Values) => {
    setRoot(open?.root);
    return api.POST("/api/questions/{question_id}/answer", {
      params: { path: { question_id: id } },
      body: { text: values("text") },
    });
  });
  const choose = (option: string) => () => answer.isPending || answer.mutate(() => option);
  useKeys(Object.fromEntries(open?.options.slice(0, 9).map((option, at) => [at + 1, choose(option)]) ?? []));

  if (root && !answer.error) {
    return (
      <Card title="Answered">
        <p>
          <Badge of={answer.data?.status ?? "running"} /> <Link href={`/runs/${root}`}>See the run</Link>
        </p>
        <Text>{answer.data?.output ?? ""}</Text>
      </Card>
    );
  }
  if (!open) return <Empty title="This question is not open">It was answered, or its run has ended.</Empty>;
  return (
    <Card>
      <p className="quiet">
        Asked {moment(open.asked_at)} by the step {open.step} of <Link href={`/runs/${open.run_id}`}>this run</Link>
      </p>
      <h2 className="large text">{open.question}</h2>
      <div className="row">
        {open.options.map((option, at) => (
          <Button key={at} className="option" shortcut={at < 9 ? `${at + 1}` : undefined} onClick={choose(option)}>
            {option}
          </Button>
        ))}
      </div>
      <Form action={answer}>
        <Field label={open.options.length ? "Or in your own words" : "Your answer"} name="text" rows={3} required />
        <div className="row">
          <Button type="submit" className="primary">
            Answer
          </Button>
        </div>
      </Form>
    </Card>
  );
}
