import { Fragment, useMemo } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import type { RunDetail } from "../../api/schema";
import "../../styles/runs.css";
import { Badge, Card, Loaded, View } from "../../ui/basics";
import { Feedback } from "../../ui/Feedback";
import { cost, moment } from "../../ui/format";
import { Json } from "../../ui/Json";
import { operatorName, runsWith, userName, versionOf } from "../../ui/names";
import { Steering } from "../../ui/RunControls";
import { Trajectory } from "../../ui/Trajectory";
import { Conversation } from "./Conversation";
import { notesOf } from "./notes";

export function Run({ id }: { id: string }) {
  const query = useRead(["run", id], () => api.GET("/api/runs/{run_id}", { params: { path: { run_id: id } } }));
  const run = query.data;
  const actions = run && (
    <>
      <Steering run={run} />
      {!run.imported && (
        <Link className="button" href={`/canvas?run=${run.id}`}>
          See on the canvas
        </Link>
      )}
    </>
  );
  return (
    <View title="Run" about={run && <Facts run={run} />} actions={actions}>
      <Loaded query={query}>{(run) => <Story run={run} />}</Loaded>
    </View>
  );
}

function Facts({ run }: { run: RunDetail }) {
  const { user, token, parent } = run;
  const facts = [
    versionOf(run),
    user && <Link href={runsWith({ user })}>{userName(user)}</Link>,
    token && <Link href={runsWith({ token })}>via {operatorName(token)}</Link>,
    moment(run.started_at),
    run.children.length > 0 && `${cost(run.usage)}, with its children`,
    parent && <Link href={`/runs/${parent}`}>Its parent</Link>,
  ];
  return (
    <>
      <Badge of={run.status} /> {run.cut_short && <Badge of="cut short" />} {run.id}
      {facts.map((fact, at) => fact && <Fragment key={at}> · {fact}</Fragment>)}
    </>
  );
}

function Story({ run }: { run: RunDetail }) {
  const notes = useMemo(() => notesOf(run), [run]);
  const originsOf = (entry: number) =>
    api.GET("/api/runs/{run_id}/origins", { params: { path: { run_id: run.id }, query: { entry } } });
  return (
    <>
      <Trajectory trajectory={run.trajectory} notes={notes} originsOf={originsOf} />
      <div className="columns run-context">
        <Card title="Feedback">
          <Feedback run={run} />
        </Card>
        <Conversation run={run} />
        {Object.keys(run.variables).length > 0 && (
          <Card title="Variables">
            <Json value={run.variables} />
          </Card>
        )}
      </div>
    </>
  );
}
