import { useState } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import type { LabelRequest, NewFeedback } from "../../api/schema";
import { Button, Card, Empty, Loaded, Text } from "../../ui/basics";
import { Act, Ask, Field } from "../../ui/forms";
import { useKeys } from "../../ui/hooks";

export function Labelling() {
  const [round, setRound] = useState(0);
  const [at, setAt] = useState(0);
  const query = useRead(["offers", round], () => api.POST("/api/labels/draw", { body: {} }), { asksOnce: true });

  function next(count: number) {
    setAt((at + 1) % count);
    if (at + 1 === count) setRound(round + 1);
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
            <Link href="/chat">Chat with the agent</Link>, or let it serve some traffic first.
          </Empty>
        );
      }}
    </Loaded>
  );
}

function ToLabel({ offer, place, next }: { offer: LabelRequest; place: string; next: () => void }) {
  const isFreeText = offer.wants === "rating";
  const give = (body: NewFeedback) =>
    api.POST("/api/runs/{run_id}/feedback", { params: { path: { run_id: offer.run_id } }, body });
  useKeys({ s: next });
  return (
    <Card title={isFreeText ? "Is this a good answer?" : "Is this the right answer?"}>
      <p className="quiet">
        {place} · {offer.why}
      </p>
      <div className="bubble">
        <Text>{offer.input}</Text>
      </div>
      <pre>{offer.output}</pre>
      <div className="row">
        <Act
          className="primary"
          shortcut="y"
          act={() => give(isFreeText ? { rating: 1 } : { expected: offer.output })}
          onDone={next}
        >
          Yes
        </Act>
        <Ask
          label="No"
          shortcut="n"
          title={isFreeText ? "What was wrong?" : "What is the right answer?"}
          verb="Save"
          act={(values) => give(isFreeText ? { rating: 0, comment: values("text") } : { expected: values("text") })}
          onDone={next}
        >
          <Field label={isFreeText ? "Comment" : "The right answer"} name="text" required={!isFreeText} />
        </Ask>
        <Button shortcut="s" onClick={next}>
          Skip
        </Button>
      </div>
    </Card>
  );
}

export function Rubric() {
  const query = useRead(["rubric"], () => api.GET("/api/rubric"));
  return (
    <Loaded query={query}>
      {(rubric) => (
        <Card title={rubric.text && !rubric.confirmed ? "A draft rubric" : "The rubric"}>
          <p className="quiet">
            A judge compares answers by it. To change it, edit <code>rubric.md</code> in the agent's folder.
          </p>
          <pre>{rubric.text || "There is none."}</pre>
          {rubric.text && !rubric.confirmed && (
            <div className="row">
              <Act className="primary" act={() => api.POST("/api/rubric/confirm")}>
                Confirm
              </Act>
            </div>
          )}
        </Card>
      )}
    </Loaded>
  );
}
