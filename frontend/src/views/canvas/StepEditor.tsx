import { useState } from "react";
import { api } from "../../api/client";
import type { StepEdit } from "../../api/schema";
import { asText } from "../../ui/format";
import { Dialog, Field, Select, type Values } from "../../ui/forms";
import type { StepNode } from "./layout";

export type Editing = StepNode["data"] & { next?: string };

const ACTIONS = { update: "Change this step", add: "Add a step after it", remove: "Remove this step" };
const NEW_STEP = { type: "model", prompt: "Make this shorter: {{ previous }}" };

function parsed(text: string): Record<string, unknown> {
  try {
    const value: unknown = JSON.parse(text);
    if (value && typeof value === "object" && !Array.isArray(value)) return value as Record<string, unknown>;
  } catch (error) {
    throw new Error(`The keys are not JSON. ${(error as Error).message}`);
  }
  throw new Error('The keys must be one JSON object, such as {"type": "model", "prompt": "..."}.');
}

export function StepEditor({
  editing: { box, graph, next },
  version,
  onClose,
}: {
  editing: Editing;
  version: number | null;
  onClose: () => void;
}) {
  const [action, setAction] = useState("update");
  const { next: leadsTo, ...keys } = box.fields;
  const targets = graph.boxes
    .filter((each) => each.type !== "capability" && each !== box)
    .map((each) => [each.name, each.name]);

  function propose(values: Values) {
    const chosen = values("action") as StepEdit["action"];
    const cleared = Object.fromEntries(Object.keys(box.fields).map((key) => [key, null]));
    const fields = {
      update: () => ({ ...cleared, ...parsed(values("keys")), next: values("next") || null }),
      add: () => ({ ...parsed(values("keys")), name: values("name") }),
      remove: () => ({}),
    }[chosen]();
    const workflow = graph.kind === "saved" ? graph.name : null;
    return api.POST("/api/canvas/edits", {
      body: { action: chosen, step: box.name, fields, workflow, seen_version: version },
    });
  }

  return (
    <Dialog title={`The step ${box.name}`} verb="Propose" act={propose} onClose={onClose}>
      <Select label="Edit" name="action" options={ACTIONS} value={action} onPick={setAction} />
      {action === "add" && <Field label="Name" name="name" required />}
      {action !== "remove" && (
        <Field
          key={action}
          label="Keys, as JSON"
          name="keys"
          className="mono"
          rows={9}
          spellCheck={false}
          defaultValue={asText(action === "add" ? NEW_STEP : keys)}
        />
      )}
      {action === "update" && (
        <Select
          label="Then go to"
          name="next"
          defaultValue={next ?? String(leadsTo ?? "")}
          options={[["", "The following step"], ...targets]}
        />
      )}
      <p className="quiet">Nothing changes until the proposal is proven or approved.</p>
    </Dialog>
  );
}
