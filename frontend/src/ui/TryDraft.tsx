import { useMutation } from "@tanstack/react-query";
import { api, unwrap } from "../api/client";
import type { DraftInput } from "../api/schema";
import { Answers } from "../views/results/Answers";
import { Button, Card, Message, Problem } from "./basics";
import { Field } from "./forms";
import { useDraft } from "./useDraft";

export type Edit = Omit<DraftInput, "input" | "vars">;

/** Runs an edit that is not proposed yet on one input, beside the active version. `variables` each get a field. */
export function TryDraft({ edit, variables = [] }: { edit: Edit; variables?: string[] }) {
  const [input, setInput] = useDraft("try/input", "");
  const [values, setValues] = useDraft<Record<string, string>>("try/variables", {});
  const vars = Object.fromEntries(variables.map((name) => [name, values[name] ?? ""]));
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
            <Answers
              sides={[
                { title: `Version ${trial.data.version}`, evaluation: trial.data.active },
                { title: "Your draft", evaluation: trial.data.draft },
              ]}
            />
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
