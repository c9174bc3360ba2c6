import { useEffect, useState } from "react";
import { Link, useLocation } from "wouter";
import { api } from "../../api/client";
import { useIdentity, useRead, useWaiting } from "../../api/queries";
import type { Graph, Question, RunView } from "../../api/schema";
import { Badge, Loaded, Message, View } from "../../ui/basics";
import { asText, moment } from "../../ui/format";
import { Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { Steering } from "../../ui/RunControls";
import { Board } from "./Board";
import { editLink } from "./editor/links";
import { useKeptDrafts, useWorkflowDraft } from "./editor/useWorkflowDraft";
import { Panel } from "./Panel";

const describe = (run: RunView) =>
  [moment(run.started_at), run.user, run.input.slice(0, 50)].filter(Boolean).join(" · ");

/** A run, a proposal or a version. It never moves on to another run by itself, as the controls act on the one shown. */
export function Viewer() {
  const [, navigate] = useLocation();
  const [run, setRun] = useParam("run");
  const [proposal] = useParam("proposal");
  const [version] = useParam("version");
  const [opened, setOpened] = useState<string>();
  const active = useIdentity().data?.version;
  const [drafted] = Object.keys(useKeptDrafts()[0]);
  const { proposals } = useWaiting();
  const shown = run ? `run=${run}` : proposal ? `proposal=${proposal}` : version && `version=${version}`;
  const latest = useRead(["latest runs", !shown], () => api.GET("/api/runs", { params: { query: { limit: 15 } } }));
  const runs = latest.data ?? [];
  const toOpen = !shown && latest.isFetchedAfterMount && runs[0]?.id;
  useEffect(() => {
    if (toOpen) setRun(toOpen);
  });
  const query = { run: run || undefined, proposal: proposal || undefined, version: Number(version) || undefined };
  const drawing = useRead(["canvas", query], () => api.GET("/api/canvas", { params: { query } }));

  const choices = new Map([
    [shown, shown ? shown.replace("=", " ") : "The next run"],
    [`version=${active}`, `Version ${active}, the active one`],
    ...proposals.map((each) => [`proposal=${each.id}`, `Proposal: ${each.rationale.slice(0, 60)}`] as const),
    ...runs.map((each) => [`run=${each.id}`, `Run: ${describe(each)}`] as const),
  ]);
  const actions = (
    <>
      <Select label="Show" options={[...choices]} value={shown} onPick={(choice) => navigate(`/canvas?${choice}`)} />
      {drafted ? (
        <Continue id={drafted} />
      ) : (
        <Link className="button primary" href={editLink("main")}>
          Edit the workflow
        </Link>
      )}
    </>
  );
  const newer = run && runs[0]?.id !== run && runs[0];
  return (
    <View title="Canvas" about={`Drawn on version ${drawing.data?.version ?? "…"}.`} actions={actions}>
      {drawing.data?.run && <RunBar run={drawing.data.run} question={drawing.data.question} />}
      {proposal && (
        <p>
          <Link href={`/inbox/${proposal}`}>See the evidence, and decide</Link>
        </p>
      )}
      {!shown && latest.data?.length === 0 && (
        <p className="quiet">
          No runs yet. <Link href="/chat">Start one</Link>, and its steps light up here.
        </p>
      )}
      <Loaded query={drawing}>
        {({ graphs, version }) => (
          <div className="workbench">
            <Board key={shown} graphs={graphs} selected={opened} onSelect={({ id }) => setOpened(id)} />
            <Details graphs={graphs} id={opened} canEdit={version === active} onClose={() => setOpened(undefined)} />
          </div>
        )}
      </Loaded>
      {newer && (
        <p className="quiet">
          There is a newer run: <Link href={`/canvas?run=${newer.id}`}>{describe(newer)}</Link>
        </p>
      )}
    </View>
  );
}

function Continue({ id }: { id: string }) {
  useWorkflowDraft(id); // It lets go of a draft that has become active.
  return (
    <Link className="button primary" href={editLink(id)}>
      Continue your draft
    </Link>
  );
}

function RunBar({ run, question }: { run: RunView; question: Question | null }) {
  return (
    <div className="row run-bar">
      <Badge of={run.status} />
      <Link className="grow line" href={`/runs/${run.id}`}>
        {run.input}
      </Link>
      <span className="quiet line">{run.user ? `From ${run.user}` : "No end user"}</span>
      {question && (
        <Link
          className="button"
          href={question.proposal_id ? `/canvas?proposal=${question.proposal_id}` : `/inbox/${question.id}`}
        >
          {question.proposal_id ? "See what it asks for" : "Answer its question"}
        </Link>
      )}
      <Steering run={run} />
      {run.status === "failed" && run.error && (
        <p className="notice bad whole-row">
          <Message text={run.error} />
        </p>
      )}
    </div>
  );
}

function Details({
  graphs,
  id,
  canEdit,
  onClose,
}: {
  graphs: Graph[];
  id?: string;
  canEdit: boolean;
  onClose: () => void;
}) {
  const graph = graphs.find((each) => id?.startsWith(`${each.id}/`));
  const box = graph?.boxes.find((each) => id === `${graph.id}/${each.name}`);
  if (!graph || !box) return null;
  return (
    <Panel key={id} title={box.name} onClose={onClose}>
      <dl className="stack">
        {Object.entries(box.fields).map(([key, value]) => (
          <div key={key}>
            <dt className="quiet">{key}</dt>
            <dd>
              <pre>{asText(value)}</pre>
            </dd>
          </div>
        ))}
      </dl>
      {canEdit && !box.difference && ["main", "saved"].includes(graph.kind) && (
        <Link className="button" href={editLink(graph.id, box.name)}>
          Edit this step
        </Link>
      )}
    </Panel>
  );
}
