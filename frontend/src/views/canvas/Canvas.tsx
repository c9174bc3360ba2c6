import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link, useLocation } from "wouter";
import { api, unwrap } from "../../api/client";
import { useIdentity, useRead, useWaiting } from "../../api/queries";
import { Badge, Button, Card, Loaded, View } from "../../ui/basics";
import { asText } from "../../ui/format";
import { Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { Steering } from "../../ui/RunControls";
import { Board } from "./Board";
import { type Editing, StepEditor } from "./StepEditor";

export default function Canvas() {
  const [, navigate] = useLocation();
  const [pinned] = useParam("run");
  const [proposal] = useParam("proposal");
  const [version] = useParam("version");
  const [opened, setOpened] = useState<Editing>();
  const active = useIdentity().data?.version;
  const { proposals } = useWaiting();
  const { data: runs = [] } = useRead(["latest"], () => api.GET("/api/runs", { params: { query: { limit: 15 } } }));
  const runId = pinned || (proposal || version ? undefined : runs[0]?.id);
  const query = { run: runId, proposal: proposal || undefined, version: Number(version) || undefined };
  const drawing = useQuery({
    queryKey: ["canvas", query],
    queryFn: () => unwrap(api.GET("/api/canvas", { params: { query } })),
    placeholderData: keepPreviousData,
  });

  const shown = pinned ? `run=${pinned}` : proposal ? `proposal=${proposal}` : version && `version=${version}`;
  const choices = new Map([
    ["", "The latest run, live"],
    [shown, shown ? shown.replace("=", " ") : "The latest run, live"],
    [`version=${active}`, `Version ${active}, the active one`],
    ...proposals.map((each) => [`proposal=${each.id}`, `Proposal: ${each.rationale.slice(0, 60)}`] as const),
    ...runs.map((each) => [`run=${each.id}`, `Run: ${each.input.slice(0, 60)}`] as const),
  ]);
  const canEdit = !proposal && drawing.data?.version === active;
  return (
    <View
      title="Canvas"
      about={
        canEdit ? (
          "Choose a step to edit it, or drag from one to another to rewire. An edit files a proposal."
        ) : (
          <>
            Drawn on version {drawing.data?.version ?? "…"}.{" "}
            <Link href={`/canvas?version=${active}`}>Edit the active version</Link>
          </>
        )
      }
      actions={
        <Select
          label="Show"
          options={[...choices]}
          value={shown}
          onPick={(choice) => navigate(`/canvas${choice && "?"}${choice}`)}
        />
      }
    >
      {runId && <RunBar id={runId} />}
      {proposal && (
        <p>
          <Link href={`/inbox/${proposal}`}>See the evidence, and decide</Link>
        </p>
      )}
      {!runId && !shown && (
        <p className="quiet">
          No runs yet. <Link href="/chat">Start one</Link>, and its steps light up here.
        </p>
      )}
      <Loaded query={drawing}>
        {({ graphs }) => (
          <Board
            key={shown}
            graphs={graphs}
            canEdit={canEdit}
            onOpen={setOpened}
            onConnect={(from, next) => setOpened({ ...from, next })}
          />
        )}
      </Loaded>
      {opened?.isEditable && (
        <StepEditor editing={opened} version={drawing.data?.version ?? null} onClose={() => setOpened(undefined)} />
      )}
      {opened && !opened.isEditable && (
        <Card title={`The step ${opened.box.name}`}>
          <pre>{asText(opened.box.fields)}</pre>
          <div className="row">
            <Button onClick={() => setOpened(undefined)}>Close</Button>
          </div>
        </Card>
      )}
    </View>
  );
}

function RunBar({ id }: { id: string }) {
  const run = useRead(["run", id], () => api.GET("/api/runs/{run_id}", { params: { path: { run_id: id } } })).data;
  const awaited = useRead(["questions"], () =>
    api.GET("/api/questions", { params: { query: { limit: 500 } } }),
  ).data?.find((each) => each.root === id);
  return (
    <div className="row run-bar">
      {run && (
        <>
          <Badge of={run.status} />
          <Link className="grow line" href={`/runs/${id}`}>
            {run.input}
          </Link>
          {awaited?.proposal_id && (
            <Link className="button" href={`/canvas?proposal=${awaited.proposal_id}`}>
              See what it asks for
            </Link>
          )}
          {awaited && !awaited.proposal_id && (
            <Link className="button" href={`/inbox/${awaited.id}`}>
              Answer its question
            </Link>
          )}
          <Steering run={run} />
        </>
      )}
    </div>
  );
}
