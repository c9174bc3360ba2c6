import { Link } from "wouter";
import { api } from "../../api/client";
import { Badge, Button, Card } from "../../ui/basics";
import { Discard } from "../../ui/Discard";
import { Ask, Field, type Values } from "../../ui/forms";
import { JobStatus } from "../../ui/JobStatus";
import { TryDraft } from "../../ui/TryDraft";
import { VersionDiff } from "../versions/VersionDiff";
import { type Prompt, variablesIn } from "./prompts";
import type { Draft, PromptDraft } from "./usePromptDraft";

type Props = PromptDraft & { draft: Draft; prompt: Prompt; version: number };

export function Editor(props: Props) {
  const { draft, setDraft, discard, prompt, version, job, proposal, isProposed } = props;
  const isUnchanged = draft.text.trim() === prompt.text.trim();
  return (
    <>
      <Card title={`A draft, begun on version ${draft.base.version}`}>
        {prompt.text !== draft.base.text && (
          <div className="notice warn stack" role="alert">
            This prompt has changed since you began. Proposing your draft as it is would undo this:
            <VersionDiff from={draft.base.version} to={version} />
            <div className="row">
              <Button onClick={() => setDraft({ ...draft, base: { version, text: prompt.text } })}>
                I have taken it into account
              </Button>
            </div>
          </div>
        )}
        <Field
          label={prompt.title}
          className="mono"
          rows={14}
          autoFocus
          spellCheck={false}
          value={draft.text}
          onInput={(event) => setDraft({ ...draft, text: event.currentTarget.value })}
        />
        <Field
          label="Why"
          maxLength={2000}
          value={draft.why}
          onInput={(event) => setDraft({ ...draft, why: event.currentTarget.value })}
        />
        <div className="row">
          <p className="quiet grow">This browser keeps it until it is active, or you discard it.</p>
          <Discard isEmpty={isUnchanged && !draft.why} discard={discard} />
          {isProposed || isUnchanged ? (
            <Button className="primary" disabled>
              {isProposed ? "Proposed" : "Propose"}
            </Button>
          ) : (
            <Propose {...props} />
          )}
        </div>
        {proposal ? (
          <p role="status">
            <Badge of={proposal.status}>{proposal.standing}</Badge>{" "}
            {draft.sent?.text !== draft.text && "You have edited the draft since. "}
            <Link href={`/inbox/${proposal.id}`}>Open the proposal</Link>
          </p>
        ) : (
          job && <JobStatus job={job} />
        )}
      </Card>
      <TryDraft edit={prompt.edit(draft.text)} variables={variablesIn(draft.text, prompt.text)} />
    </>
  );
}

function Propose({ draft, noteSent, prompt, version }: Props) {
  async function propose(values: Values) {
    const edit = { ...prompt.edit(draft.text), rationale: draft.why };
    const reply = await api.POST("/api/proposals", {
      body: { ...edit, review: !!values("review"), seen_version: version },
    });
    if (reply.data) noteSent({ text: draft.text, at: Date.now(), job: reply.data.id });
    return reply;
  }

  return (
    <Ask className="primary" title="Propose this draft?" verb="Propose" act={propose}>
      {!draft.text.trim() && (
        <p className="notice warn">The draft is empty. The agent would lose all that this prompt tells it.</p>
      )}
      {prompt.text !== draft.base.text && (
        <p className="notice warn">It would undo what has changed in this prompt since version {draft.base.version}.</p>
      )}
      <p>
        It is tested against version {version} on your cases. If it is proven better, it becomes active
        {prompt.file && ` and is written to ${prompt.file}`}. If the test cannot decide, it waits for you in the Inbox.
      </p>
      <label>
        <input type="checkbox" name="review" /> Let me review it first
      </label>
    </Ask>
  );
}
