import { useMutation } from "@tanstack/react-query";
import { api, unwrap } from "../api/client";
import type { DraftInput, Evaluation } from "../api/schema";
import { Button, Card, Message, Problem, Text } from "./basics";
import { cost } from "./format";
import { Field } from "./forms";
import { useDraft } from "./useDraft";

export type Edit = Omit<DraftInput, "input" | "vars">;

/** Runs an edit that is not proposed yet on one input, beside the active version. `variables` each get a field. */
export function TryDraft({ edit, variables = [] }: { edit: Edit; variables?: string[] }) {
  const [input, setInput] = useDraft("try/input", "");
  const [values, setValues] = useDraft<Record<string, string>>("try/variables", {});
  const vars = Object.fromEntries(variables.filter((name) => values[name]).map((name) => [name, values[name]]));
  const body = { ...edit, input, vars };
  const trial = useMutation({ mutationFn: (sent: DraftInput) => unwrap(api.POST("/api/drafts/try", { body: sent })) });
  const isOutdated = JSON.stringify(trial.variables) !== JSON.stringify(body);
  return (
    <Card title="Try it on one input">
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          if (!trial.isPending) trial.mutate(body);
        }}
      >
        <Field
          label="Input to try"
          rows={2}
          required
          value={input}
          onInput={(event) => setInput(event.currentTarget.value)}
        />
        {variables.map((name) => (
          <Field
            key={name}
            label={`Value of ${name}`}
            value={values[name] ?? ""}
            onInput={(event) => setValues({ ...values, [name]: event.currentTarget.value })}
          />
        ))}
        <div className="row">
          <Button type="submit">{trial.isPending ? "Running…" : "Try it"}</Button>
          <span className="quiet grow">Nothing goes live, and tools with side effects do not run.</span>
        </div>
      </form>
      <Problem error={trial.error} />
      <div className="stack" aria-live="polite">
        {trial.data && (
          <>
            {isOutdated && <p className="notice warn">These answers are from before your last edit. Try it again.</p>}
            <div className="columns">
              <Side title={`Version ${trial.data.version}`} of={trial.data.active} />
              <Side title="Your draft" of={trial.data.draft} />
            </div>
            {trial.data.notes.map((note) => (
              <p className="quiet" key={note}>
                <Message text={note} />
              </p>
            ))}
          </>
        )}
      </div>
    </Card>
  );
}

function Side({ title, of }: { title: string; of: Evaluation }) {
  const error = of.error ?? of.trajectory?.error;
  return (
    <section className="card" aria-label={title}>
      <b>{title}</b>
      {error ? <Problem error={new Error(error)} /> : <Text>{of.output || "(an empty answer)"}</Text>}
      {of.usage && <p className="quiet">{cost(of.usage)}</p>}
    </section>
  );
}
