import { useState } from "react";
import { Link, useLocation } from "wouter";
import { api } from "../../../api/client";
import { useIdentity, useRead } from "../../../api/queries";
import type { CheckedWorkflow, Palette } from "../../../api/schema";
import { Button, Problem, View } from "../../../ui/basics";
import { Discard } from "../../../ui/Discard";
import { Act, Field, Select } from "../../../ui/forms";
import { useKeys, useParam } from "../../../ui/hooks";
import { TryDraft } from "../../../ui/TryDraft";
import { Board } from "../Board";
import { type Adding, AddStep } from "./AddStep";
import { editLink, savedName } from "./links";
import { Outline } from "./Outline";
import { Propose } from "./Propose";
import { StepPanel } from "./StepPanel";
import { connected, type Draft, find, NAME, targets, withStep } from "./steps";
import { useKeptDrafts, useWorkflowDraft, type WorkflowDraft } from "./useWorkflowDraft";

export function Editor({ id }: { id: string }) {
  const work = useWorkflowDraft(id);
  const palette = useRead(["palette"], () => api.GET("/api/canvas/palette"));
  const { draft, shown, undo, redo } = work;
  useKeys({ z: undo, y: redo });
  const actions = (
    <>
      <Switcher id={id} saved={palette.data?.workflows ?? []} />
      <Button shortcut="z" repeats disabled={!undo} onClick={undo}>
        Undo
      </Button>
      <Button shortcut="y" repeats disabled={!redo} onClick={redo}>
        Redo
      </Button>
      {work.kept && <Discard isEmpty={false} discard={work.discard} />}
    </>
  );
  const error = work.error ?? palette.error;
  return (
    <View
      title="Edit a workflow"
      about={
        <>
          No run uses a draft. <Link href="/canvas">Back to the runs</Link>
        </>
      }
      actions={actions}
    >
      <Problem error={error} />
      {draft && shown && palette.data ? (
        <Workbench work={work} draft={draft} shown={shown} palette={palette.data} />
      ) : (
        !error && <p className="quiet loading">Loading…</p>
      )}
    </View>
  );
}

export type Parts = { work: WorkflowDraft; draft: Draft; shown: CheckedWorkflow; palette: Palette };

function Workbench(parts: Parts) {
  const { work, draft, shown, palette } = parts;
  const [selected, select] = useParam("step");
  const [adding, setAdding] = useState<Adding>();
  const active = useIdentity().data?.version;
  const step = find(draft, selected);

  function connect(from: string, to: string) {
    const source = find(draft, from);
    const form = palette.types.find((type) => type.name === source?.type)?.form ?? [];
    if (source) work.change(withStep(draft, connected(source, form, to)));
    select(from);
  }

  return (
    <>
      {shown.clashes.length > 0 && (
        <div className="notice warn row" role="alert">
          <span className="grow">
            Since you began, version {active} has also changed: {shown.clashes.join(", ")}. Keeping your draft replaces
            those changes.
          </span>
          <Act act={() => work.rearrange({ action: "keep" })}>Keep my draft</Act>
        </div>
      )}
      <div className="workbench">
        <Board
          graphs={[shown.graph]}
          selected={`${shown.graph.id}/${selected}`}
          onSelect={({ box }) => select(box.name)}
          editing={{
            faults: new Map(shown.faults.map((fault) => [fault.step, fault.message])),
            canConnect: (from, to) => targets(draft, from).includes(to),
            onConnect: connect,
            onAddAfter: (anchor) => setAdding({ place: "after", anchor }),
          }}
        />
        {step ? (
          <StepPanel key={step.name} {...parts} step={step} select={select} add={setAdding} />
        ) : (
          <Outline {...parts} select={select} />
        )}
      </div>
      {adding && <AddStep {...parts} adding={adding} onAdded={select} onClose={() => setAdding(undefined)} />}

      <TryDraft edit={{ workflow: shown.text, name: work.name }} variables={shown.variables} />
      <Propose {...parts} select={select} />
    </>
  );
}

function Switcher({ id, saved }: { id: string; saved: string[] }) {
  const [, navigate] = useLocation();
  const [drafts] = useKeptDrafts();
  const [isNaming, setNaming] = useState(false);
  const ids = new Set(["main", ...saved.map((name) => `saved:${name}`), ...Object.keys(drafts), id]);
  const options = [...ids].map((each) => [
    each,
    (savedName(each) ?? "The main one") + (drafts[each] ? " (draft)" : ""),
  ]);
  if (!isNaming) {
    return (
      <>
        <Select label="Workflow" value={id} options={options} onPick={(each) => navigate(editLink(each))} />
        <Button onClick={() => setNaming(true)}>New workflow</Button>
      </>
    );
  }
  return (
    <form className="row bottom" action={(data) => navigate(editLink(`saved:${data.get("name")}`))}>
      <Field label="Name, in letters, digits and underscores" name="name" required {...NAME} autoFocus />
      <Button type="submit">Start it</Button>
      <Button onClick={() => setNaming(false)}>Cancel</Button>
    </form>
  );
}
