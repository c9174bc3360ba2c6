import { useEffect, useState } from "react";
import { Link } from "wouter";
import { api } from "../api/client";
import { useAction, useIdentity, useRead } from "../api/queries";
import type { VersionDetail } from "../api/schema";
import { Button, Card, Loaded, Text, View } from "../ui/basics";
import { counted } from "../ui/format";
import { Field, Form, type Values } from "../ui/forms";
import { useParam } from "../ui/hooks";
import { Filters } from "../ui/Listing";

const KEY = "asi-backstory-draft";

/** `from` is the text that the edit began with. */
type Draft = { text: string; from: string };

export function Backstory() {
  const number = useIdentity().data?.version ?? 1;
  const query = useRead(["version", number], () => api.GET("/api/versions/{number}", { params: { path: { number } } }));
  const [draft, setDraft] = useState<Draft | null>(() => JSON.parse(sessionStorage.getItem(KEY) ?? "null"));
  useEffect(() => sessionStorage.setItem(KEY, JSON.stringify(draft)), [draft]);
  const propose = useAction(
    (values: Values) =>
      api.POST("/api/proposals", { body: { backstory: draft?.text, rationale: values("why"), seen_version: number } }),
    () => setDraft(null),
  );
  const edit = (text: string) => setDraft({ text, from: draft?.from ?? text });
  const discard = () => {
    propose.reset();
    setDraft(null);
  };
  const newer = draft && query.data && query.data.backstory !== draft.from ? query.data.backstory : undefined;
  const actions = !draft && query.data && (
    <Button className="primary" onClick={() => edit(query.data.backstory)}>
      Edit
    </Button>
  );
  return (
    <View
      title="Backstory"
      about="The agent's system prompt. An edit is tested like any other proposal."
      actions={actions}
    >
      {draft ? (
        <Card>
          {newer !== undefined && (
            <details className="notice warn">
              <summary>The backstory has changed since you began. Your text would replace that change.</summary>
              <Text>{newer}</Text>
            </details>
          )}
          <Form action={propose}>
            <Field
              label="Backstory"
              className="mono"
              rows={18}
              value={draft.text}
              onInput={(event) => edit(event.currentTarget.value)}
            />
            <Field label="Why" name="why" />
            <div className="row end">
              <Button onClick={discard}>Discard</Button>
              <Button type="submit" className="primary" disabled={propose.isPending}>
                Propose
              </Button>
            </div>
          </Form>
        </Card>
      ) : (
        <Loaded query={query}>{(version) => <Reading version={version} />}</Loaded>
      )}
    </View>
  );
}

function Reading({ version }: { version: VersionDetail }) {
  const [q] = useParam("q");
  const parts = q
    ? version.backstory.split(new RegExp(`(${q.replace(/[^\p{L}\p{N}\s]/gu, "\\$&")})`, "i"))
    : [version.backstory];
  return (
    <>
      <Filters />
      <Card title={`Version ${version.version}`}>
        <div className="text mono">{parts.map((part, at) => (at % 2 ? <mark key={at}>{part}</mark> : part))}</div>
        <p className="quiet">
          {counted(version.examples, "example")} · Tools: {version.tools.join(", ") || "none"}
        </p>
      </Card>
      <Card title="Learned rules">
        {!version.rules.length && <p className="quiet">None yet. Improve adds one when it is shown to help.</p>}
        {version.rules.map((rule) => (
          <div key={rule.text}>
            <Text>{rule.text}</Text>
            <p className="quiet">
              From {counted(rule.sources.length, "case")}. {rule.effect && `${rule.effect}. `}
              {rule.proposal_id && <Link href={`/inbox/${rule.proposal_id}`}>Its proposal</Link>}
            </p>
          </div>
        ))}
      </Card>
    </>
  );
}
