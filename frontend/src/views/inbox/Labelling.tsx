import { useState } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { useAction, useRead } from "../../api/queries";
import type { LabelRequest, NewFeedback } from "../../api/schema";
import { Button, Card, Empty, Loaded, Problem } from "../../ui/basics";
import { Discard } from "../../ui/Discard";
import { Field } from "../../ui/forms";
import { useKeys } from "../../ui/hooks";
import { Text } from "../../ui/Text";
import { useDraft } from "../../ui/useDraft";
import { Asked, Prompt } from "./Asked";
import { Retry } from "./Retry";

export function Labelling() {
  const [round, setRound] = useState(0);
  const [at, setAt] = useState(0);
  const query = useRead(["offers", round], () => api.POST("/api/labels/draw", { body: {} }), { asksOnce: true });

  function next(count: number) {
    setAt((at + 1) % count);
    if (at + 1 === count) setRound(round + 1);
  }

  if (query.error) {
    return (
      <Card title="The next runs did not load">
        <Retry query={query} />
      </Card>
    );
  }
  return (
    <Loaded query={query}>
      {(offers) => {
        const offer = offers[at];
        return offer ? (
          <ToLabel
            key={offer.run_id}
            offer={offer}
            place={`${at + 1} of ${offers.length}`}
            next={() => next(offers.length)}
          />
        ) : (
          <Empty title="No run needs a label">
            <Link href="/">Import a log</Link>, <Link href="/chat">chat with the agent</Link>, or let it serve some
            traffic first.
          </Empty>
        );
      }}
    </Loaded>
  );
}

function ToLabel({ offer, place, next }: { offer: LabelRequest; place: string; next: () => void }) {
  const isFreeText = offer.wants === "rating";
  const [text, setText, discard] = useDraft<string | null>(`label/${offer.run_id}`, null);
  const give = useAction(
    (body: NewFeedback) =>
      api.POST("/api/runs/{run_id}/feedback", { params: { path: { run_id: offer.run_id } }, body }),
    () => {
      discard();
      next();
    },
  );
  const yes = () => give.isPending || give.mutate(isFreeText ? { rating: 1 } : { expected: offer.output });
  const no = () => setText("");
  const skip = () => give.isPending || next();
  useKeys(text === null ? { y: yes, n: no, s: skip } : {});

  function save(typed: string) {
    const said = typed.trim() || undefined;
    if (!give.isPending) give.mutate(said && !isFreeText ? { expected: said } : { rating: 0, comment: said });
  }

  return (
    <Card>
      <Prompt>{isFreeText ? "Is this a good answer?" : "Is this the right answer?"}</Prompt>
      <p className="quiet">
        {place} · {offer.why} · <Link href={`/runs/${offer.run_id}`}>The whole run</Link>
      </p>
      <Asked history={offer.history} input={offer.input} />
      <div className="answer">
        <Text>{offer.output}</Text>
      </div>
      {text === null ? (
        <div className="row">
          <Button className="primary" shortcut="y" disabled={give.isPending} onClick={yes}>
            Yes
          </Button>
          <Button shortcut="n" onClick={no}>
            No
          </Button>
          <Button shortcut="s" onClick={skip}>
            Skip
          </Button>
        </div>
      ) : (
        <form
          className="stack"
          onSubmit={(event) => {
            event.preventDefault();
            save(text);
          }}
        >
          <Field
            autoFocus
            label={isFreeText ? "What was wrong?" : "The right answer, if you know it"}
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
          <div className="row">
            <Button type="submit" className="primary" disabled={give.isPending}>
              Save
            </Button>
            <Discard isEmpty={!text.trim()} discard={discard} />
          </div>
        </form>
      )}
      <Problem error={give.error} />
    </Card>
  );
}
