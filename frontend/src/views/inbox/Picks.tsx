import { useState } from "react";
import { Link, Redirect } from "wouter";
import { api } from "../../api/client";
import { useAction, useRead } from "../../api/queries";
import type { BlindPair, Choice, OutcomeView } from "../../api/schema";
import { Button, Card, Problem } from "../../ui/basics";
import { asText, counted } from "../../ui/format";
import { Act, Ask } from "../../ui/forms";
import { useKeys } from "../../ui/hooks";
import { Text } from "../../ui/Text";
import { Asked, Prompt } from "./Asked";
import { Retry } from "./Retry";
import { Verdict } from "./Verdict";
import { useRubric } from "./waiting";

type Props = { id: string; estimate: boolean };

export function Picks({ id, estimate }: Props) {
  const [outcome, setOutcome] = useState<OutcomeView>();
  const [last, setLast] = useState<{ moves: number; wasUndo: boolean; picked?: string }>({ moves: 0, wasUndo: false });
  const moved = (wasUndo: boolean, picked?: string) => setLast({ moves: last.moves + 1, wasUndo, picked });
  const hasJudge = useRubric().data?.confirmed;
  const params = { path: { proposal_id: id } };
  const read = () => api.POST("/api/proposals/{proposal_id}/pairs", { params, body: { estimate } });
  const query = useRead(["pair", id, estimate, last.moves], read, { asksOnce: true });
  const pair = query.data;
  const weigh = () => api.POST("/api/proposals/{proposal_id}/weigh", { params });

  if (outcome) return <Verdict id={id} outcome={outcome} />;
  if (query.isFetching) {
    return (
      <Card>
        <p className="quiet" role="status">
          Both versions are answering held-out inputs, until their answers differ…
        </p>
      </Card>
    );
  }
  if (pair === undefined) {
    return (
      <Card title="The next pair did not load">
        <p className="quiet">
          Any picks that you made are stored. <Link href={`/inbox/${id}`}>Back to the proposal</Link>
        </p>
        <Retry query={query} />
        {!estimate && <LeaveIfDecided id={id} />}
      </Card>
    );
  }
  return (
    <Card key={last.moves}>
      <Prompt>{pair ? "Which answer is better?" : "No more picks are needed"}</Prompt>
      {pair ? (
        <Pair id={id} pair={pair} onPicked={() => moved(false, pair.case_id)} />
      ) : (
        <p className="quiet">The verdict makes your picks final. If they prove the change, it goes live.</p>
      )}
      <div className="row">
        {pair ? (
          <Ask
            label="Stop here"
            title="Stop and see the verdict?"
            verb="See the verdict"
            act={weigh}
            onDone={setOutcome}
          >
            <p>It shows which answer was whose, so your picks so far become final. You can carry on afterwards.</p>
          </Ask>
        ) : (
          <Act className="primary" act={weigh} onDone={setOutcome}>
            See the verdict
          </Act>
        )}
        {pair?.picked !== 0 && !last.wasUndo && (
          <Act
            shortcut="u"
            act={() =>
              api.POST("/api/proposals/{proposal_id}/picks/undo", {
                params: { ...params, query: { case_id: last.picked } },
              })
            }
            onDone={() => moved(true)}
          >
            Undo the last pick
          </Act>
        )}
        {pair && hasJudge && (
          <Ask
            title="Let the judge make the remaining picks?"
            verb="Let the judge pick"
            act={() => api.POST("/api/proposals/{proposal_id}/picks/judge", { params, body: { estimate } })}
            onDone={setOutcome}
          >
            <p>It must first agree with your own picks. If its picks then prove the change, that goes live.</p>
          </Ask>
        )}
      </div>
    </Card>
  );
}

/** A decided proposal takes no more picks, so there is nothing to try again. */
function LeaveIfDecided({ id }: { id: string }) {
  const params = { path: { proposal_id: id } };
  const { data } = useRead(["proposal", id], () => api.GET("/api/proposals/{proposal_id}", { params }));
  return data && !["review", "pending"].includes(data.status) && <Redirect replace to={`/inbox/${id}`} />;
}

function Pair({ id, pair, onPicked }: { id: string; pair: BlindPair; onPicked: () => void }) {
  const params = { path: { proposal_id: id } };
  const action = useAction(
    (better: Choice["better"]) =>
      api.POST("/api/proposals/{proposal_id}/picks", { params, body: { case_id: pair.case_id, better } }),
    onPicked,
  );
  const pick = (better: Choice["better"]) => () => action.isPending || action.mutate(better);
  useKeys({ 1: pick("a"), 2: pick("b"), 0: pick("same"), x: pick("neither") });
  const choice = (better: Choice["better"], shortcut: string, label: string) => (
    <Button shortcut={shortcut} disabled={action.isPending} onClick={pick(better)}>
      {label}
    </Button>
  );
  const known = [
    ...Object.entries(pair.variables),
    ...pair.recordings.map(({ name, result }) => [`${name} returned`, result] as const),
  ];
  return (
    <>
      <p className="quiet">
        Pick {pair.picked + 1}. One answer is the proposal's, and you are not told which. At most{" "}
        {counted(pair.left, "pair")} to go, and a clear result ends it sooner.
      </p>
      <Asked history={pair.history} input={pair.input} />
      {known.map(([name, value], at) => (
        <details key={at}>
          <summary className="quiet">{name}</summary>
          <Text>{asText(value)}</Text>
        </details>
      ))}
      <div className="columns pair">
        <section className="stack" aria-label="The first answer">
          <div className="answer">
            <Text>{pair.a}</Text>
          </div>
          {choice("a", "1", "The first")}
        </section>
        <section className="stack" aria-label="The second answer">
          <div className="answer">
            <Text>{pair.b}</Text>
          </div>
          {choice("b", "2", "The second")}
        </section>
      </div>
      <div className="row">
        {choice("same", "0", "About the same")}
        {choice("neither", "x", "Both are wrong")}
      </div>
      <Problem error={action.error} />
      {action.error && (
        <div className="row">
          <Button onClick={onPicked}>Load the pair that waits</Button>
        </div>
      )}
    </>
  );
}
