import { useRef, useState } from "react";
import type { FormField } from "../../../api/schema";
import { Button, Message } from "../../../ui/basics";
import { Act, Ask, Field } from "../../../ui/forms";
import { useKeys } from "../../../ui/hooks";
import { Panel } from "../Panel";
import type { Adding } from "./AddStep";
import type { Parts } from "./Editor";
import type { Choices } from "./inputs";
import { KeyField, sentence } from "./KeyField";
import { everyStep, find, following, NAME, type Step, targets, waysOf, withKey, withStep } from "./steps";

type Props = Parts & { step: Step; select: (step: string) => void; add: (adding: Adding) => void };
type Setter = (step: Step, value: unknown) => Step;

export function StepPanel({ work, draft, shown, palette, step, select, add }: Props) {
  const { name } = step;
  const type = palette.types.find((each) => each.name === step.type);
  const form = type?.form ?? [];
  const chooses = waysOf(form).length > 0;
  const faults = shown.faults.filter((fault) => fault.step === name);
  const renamedTo = useRef("");

  const last = step.steps.at(-1)?.name;
  const adders = {
    b: () => add({ place: "before", anchor: name }),
    a: chooses ? undefined : () => add({ place: "after", anchor: name }),
    i: type?.holds_steps ? () => add({ place: last ? "after" : "inside", anchor: last ?? name }) : undefined,
  };
  useKeys(adders);

  const tool = step.config[form.find((field) => field.kind === "tool")?.key ?? ""];
  const others = everyStep(draft.steps).filter((each) => each !== step);
  const choices: Choices = {
    step: targets(draft, name),
    tool: palette.tools.map((each) => each.name),
    workflow: palette.workflows,
    arguments: palette.tools.find((each) => each.name === tool)?.form,
    variables: ["input", "previous", ...others.map((each) => `steps.${each.name}`)],
  };

  const input = (field: FormField, value: unknown, set: Setter, unset?: string) => (
    <KeyField
      key={field.key}
      field={field}
      value={value}
      unset={unset}
      choices={choices}
      fault={faults.find((fault) => fault.key === field.key)?.message}
      onChange={(next) => work.change(withStep(draft, set(step, next)), `${name}/${field.key}`)}
      onNewStep={(valueFor) =>
        add({
          place: "beside",
          anchor: name,
          leadTo: (each, added) => withStep(each, set(find(each, name) ?? step, valueFor(added))),
        })
      }
    />
  );
  const own = (field: FormField) =>
    input(field, step.config[field.key], (old, value) => ({ ...old, config: withKey(old.config, field.key, value) }));
  const given = ({ key, default: usual }: FormField) =>
    step[key as keyof Step] === usual ? undefined : step[key as keyof Step];
  const common = (field: FormField) =>
    input(
      field,
      given(field),
      (old, value) => ({ ...old, [field.key]: value ?? field.default }),
      field.key === "next" ? `${following(draft, name)} (it follows)` : undefined,
    );
  const [ways, rest] = [waysOf(palette.common), palette.common.filter((field) => field.kind !== "step")];
  const [hasRest] = useState(() => rest.some((field) => given(field) !== undefined));
  const keys = [...form, ...palette.common].map((field) => field.key);

  return (
    <Panel title={name} onClose={() => select("")}>
      <p className="quiet">
        <b>{step.type}</b> · <Message text={type?.description ?? ""} />
      </p>
      <div className="row small-buttons">
        {(["before", "after", "inside"] as const).map((place) => {
          const shortcut = place[0] as keyof typeof adders;
          return (
            adders[shortcut] && (
              <Button key={place} shortcut={shortcut} onClick={adders[shortcut]}>
                Add {place}
              </Button>
            )
          );
        })}
        <Ask
          title={`Rename ${name}`}
          verb="Rename"
          shortcut="r"
          act={(values) => {
            renamedTo.current = values("name").trim();
            return work.rearrange({ action: "rename", name, to: renamedTo.current });
          }}
          onDone={() => select(renamedTo.current)}
        >
          <Field
            label="New name"
            name="name"
            {...NAME}
            required
            defaultValue={name}
            onFocus={(event) => event.currentTarget.select()}
          />
          <p className="quiet">Whatever leads to it, or reads its output, follows the new name.</p>
        </Ask>
        <Act shortcut="x" act={() => work.rearrange({ action: "remove", name })}>
          {step.steps.length ? "Remove, with its steps" : "Remove"}
        </Act>
      </div>
      <div className="stack" aria-live="polite">
        {faults
          .filter((fault) => !keys.includes(fault.key ?? ""))
          .map((fault) => (
            <p className="notice bad" key={fault.message}>
              <Message text={sentence(fault.message)} />
            </p>
          ))}
      </div>
      {form.map(own)}
      {ways.filter((field) => field.key !== "next" || !chooses || step.next).map(common)}
      <details open={hasRest}>
        <summary>Retries, time limit and protection</summary>
        <div className="stack">{rest.map(common)}</div>
      </details>
    </Panel>
  );
}
