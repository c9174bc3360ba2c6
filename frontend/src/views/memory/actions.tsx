import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import type { FactView } from "../../api/schema";
import { Ask, Field } from "../../ui/forms";
import { Text } from "../../ui/Text";
import { useDraft } from "../../ui/useDraft";

/** Is told the revision of memory that an action made, if it made one. */
export type OnDone = (change: { revision: number | null }) => void;

export function AddFact({ onDone }: { onDone: OnDone }) {
  const [draft, setDraft, discard] = useDraft("memory/new", { key: "", value: "", user: "" });
  const field = (name: keyof typeof draft) => ({
    name,
    value: draft[name],
    onInput: (event: { currentTarget: { value: string } }) => setDraft({ ...draft, [name]: event.currentTarget.value }),
  });
  return (
    <Ask
      className="primary"
      label="Add a fact"
      title="Add a fact"
      verb="Remember it"
      act={(values) =>
        api.POST("/api/memory", { body: { key: values("key"), value: values("value"), user: values("user") || null } })
      }
      onDone={(written) => {
        discard();
        onDone({ revision: written.outcome === "confirmed" ? null : written.revision });
      }}
    >
      <Field label="Key" required placeholder="return window" {...field("key")} />
      <Field label="Value" rows={3} required {...field("value")} />
      <Field label="Only for this user" placeholder="Everyone" {...field("user")} />
      {draft.key.trim() && <Replaces name={draft.key} user={draft.user || null} />}
    </Ask>
  );
}

function Replaces({ name, user }: { name: string; user: string | null }) {
  const query = { key: name, user: user ?? undefined };
  const { data } = useRead(["fact", query], () => api.GET("/api/memory/current", { params: { query } }));
  return (
    data && (
      <div className="notice warn" role="status">
        This replaces what is remembered now: <Text exact>{data.value}</Text>
      </div>
    )
  );
}

export function EditFact({ fact: { key, user, value }, onDone }: { fact: FactView; onDone: OnDone }) {
  const [draft, setDraft, discard] = useDraft(`memory/${JSON.stringify([key, user])}`, value);
  return (
    <Ask
      label="Edit"
      title="Edit this fact"
      verb="Save"
      act={(values) => api.POST("/api/memory", { body: { key, value: values("value"), user } })}
      onDone={(written) => {
        discard();
        onDone(written);
      }}
    >
      <Field
        label="Value"
        name="value"
        rows={4}
        required
        value={draft}
        onInput={(event) => setDraft(event.currentTarget.value)}
      />
      {draft !== value && <Replaces name={key} user={user} />}
    </Ask>
  );
}

export function Undo({ revision, onDone }: { revision: number; onDone?: () => void }) {
  const params = { path: { revision } };
  return (
    <Ask
      label="Undo"
      title={`Undo revision ${revision} of memory?`}
      verb="Undo it"
      act={() => api.POST("/api/memory/revisions/{revision}/undo", { params })}
      onDone={onDone}
    >
      <p>What it added is forgotten, and what it removed comes back. Facts that have changed since stay as they are.</p>
    </Ask>
  );
}

export function ForgetFact({ fact }: { fact: FactView }) {
  const params = { path: { fact_id: fact.id } };
  return (
    <Ask title="Forget this?" verb="Forget" act={() => api.DELETE("/api/memory/{fact_id}", { params })}>
      <Text short>{fact.value}</Text>
    </Ask>
  );
}
