import { Badge, Button } from "../../../ui/basics";
import { Field } from "../../../ui/forms";
import type { Parts } from "./Editor";
import { everyStep } from "./steps";

/** What stands beside the board while no step is open. */
export function Outline({ work, draft, shown, select }: Parts & { select: (step: string) => void }) {
  return (
    <section className="card step-panel" aria-label="The workflow">
      <h2 className="large">{work.name ?? "The main workflow"}</h2>
      <p className="quiet">
        Choose a step to edit it, or to add one beside it. To connect two, drag from the dot under one to the other.
      </p>
      <Field
        label="Description"
        rows={2}
        value={draft.description}
        onInput={(event) => work.change({ ...draft, description: event.currentTarget.value }, "description")}
      />
      <ul className="plain step-list" aria-label="Steps">
        {everyStep(draft.steps).map(({ name, type }) => (
          <li key={name}>
            <Button onClick={() => select(name)}>
              <span className="grow line">{name}</span>
              {shown.faults.some((fault) => fault.step === name) && <Badge of="failed">to fix</Badge>}
              <span className="quiet">{type}</span>
            </Button>
          </li>
        ))}
      </ul>
    </section>
  );
}
