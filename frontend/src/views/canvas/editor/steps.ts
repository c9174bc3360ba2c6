import type { DraftStepOutput, EditedWorkflowOutput, FormField } from "../../../api/schema";

export type Step = DraftStepOutput;
export type Draft = EditedWorkflowOutput;

export const END = "end";

/** For a field that names a step or a workflow. */
export const NAME = { pattern: "[A-Za-z_]\\w{0,63}", title: "Letters, digits and underscores, with no digit first" };

export const everyStep = (steps: Step[]): Step[] => steps.flatMap((step) => [step, ...everyStep(step.steps)]);

export const find = (draft: Draft, name: string) => everyStep(draft.steps).find((step) => step.name === name);

/** The step that holds this one, if any, and the list that it is in. */
export function placeOf(draft: Draft, name: string) {
  const holder = everyStep(draft.steps).find((step) => step.steps.some((inner) => inner.name === name));
  return { holder, list: (holder ?? draft).steps };
}

export function following(draft: Draft, name: string) {
  const { list } = placeOf(draft, name);
  return list[list.findIndex((step) => step.name === name) + 1]?.name ?? END;
}

/** A step can lead only within its own list. */
export function targets(draft: Draft, name: string) {
  return [...placeOf(draft, name).list.map((step) => step.name), END].filter((each) => each !== name);
}

export function withStep(draft: Draft, changed: Step): Draft {
  const within = (steps: Step[]): Step[] =>
    steps.map((step) => (step.name === changed.name ? changed : { ...step, steps: within(step.steps) }));
  return { ...draft, steps: within(draft.steps) };
}

/** `undefined` removes the key. */
export function withKey(values: Record<string, unknown>, key: string, value: unknown) {
  return Object.fromEntries(Object.entries({ ...values, [key]: value }).filter(([, each]) => each !== undefined));
}

/** The keys with which a type of step chooses where to go, as a switch does. */
export const waysOf = (form: FormField[]) => form.filter((field) => field.kind === "step");

/** The step after it is connected to another. One that chooses gains a case, named after the target. */
export function connected(step: Step, form: FormField[], to: string): Step {
  const cases = waysOf(form).find((field) => field.shape === "mapping");
  if (!cases) return { ...step, next: to };
  const value = { [to]: to, ...(step.config[cases.key] as object | undefined) };
  return { ...step, next: null, config: withKey(step.config, cases.key, value) };
}

export function freeName(draft: Draft, wanted: string) {
  const stem = wanted.replace(/\W|^(?=\d)/g, "_").slice(0, 60);
  const taken = new Set([END, ...everyStep(draft.steps).map((step) => step.name)]);
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem}_${number}`;
  return name;
}
