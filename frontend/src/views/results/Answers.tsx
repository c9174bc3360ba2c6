import { useState } from "react";
import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import type { Evaluation, SideBySide } from "../../api/schema";
import "../../styles/results.css";
import { Button, Loaded, Problem } from "../../ui/basics";
import { cost } from "../../ui/format";
import { Text } from "../../ui/Text";
import { Trajectory } from "../../ui/Trajectory";
import { Mark } from "./CaseRow";
import { Conversations } from "./Conversations";

export type Side = { title: string; evaluation: Evaluation; version?: number | null };

type StoredProps = { id: string; against?: string; titles: [string, string]; versions?: Side["version"][] };

/** A stored answer in full, beside the baseline's if there is one. */
export function StoredAnswers({ id, against, titles, versions = [] }: StoredProps) {
  const params = { path: { evaluation_id: id }, query: { against } };
  const query = useRead(["answer", id, against], () => api.GET("/api/results/answers/{evaluation_id}", { params }));
  return (
    <Loaded query={query}>
      {({ evaluation, baseline, conversations }) => (
        <Answers
          sides={[
            ...(baseline ? [{ title: titles[0], evaluation: baseline, version: versions[0] }] : []),
            { title: titles[1], evaluation, version: versions[1] },
          ]}
          conversations={conversations}
          isScored
        />
      )}
    </Loaded>
  );
}

type Props = { sides: Side[]; conversations?: SideBySide | null; isScored?: boolean };

/** One answer, or two side by side. Each opens its trajectory. */
export function Answers({ sides, conversations, isScored = false }: Props) {
  const [opened, setOpened] = useState<number>();
  const side = opened === undefined ? undefined : sides[opened];
  const trajectory = side?.evaluation.trajectory;
  const originsOf = (entry: number) =>
    api.GET("/api/results/answers/{evaluation_id}/origins", {
      params: { path: { evaluation_id: side?.evaluation.id ?? "" }, query: { entry, version: side?.version } },
    });
  return (
    <>
      {conversations && <Conversations of={conversations} titles={sides.map((side) => side.title)} />}
      <div className="sides">
        {sides.map(({ title, evaluation }, at) => {
          const error = evaluation.error ?? evaluation.trajectory?.error;
          return (
            <section className="card" aria-label={title} key={title}>
              <div className="row">
                {isScored && <Mark score={evaluation.score} />}
                <b className="grow">{title}</b>
                <span className="quiet">{cost(evaluation.usage)}</span>
              </div>
              {error ? <Problem error={new Error(error)} /> : <Text>{evaluation.output || "(no answer)"}</Text>}
              {evaluation.reason && evaluation.reason !== error && (
                <div className="quiet">
                  <Text exact>{evaluation.reason}</Text>
                </div>
              )}
              {evaluation.trajectory && (
                <div className="row">
                  <Button aria-pressed={opened === at} onClick={() => setOpened(opened === at ? undefined : at)}>
                    Trajectory
                  </Button>
                </div>
              )}
            </section>
          );
        })}
      </div>
      {trajectory && <Trajectory key={opened} trajectory={trajectory} originsOf={isScored ? originsOf : undefined} />}
    </>
  );
}
