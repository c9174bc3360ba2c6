import { api } from "../../api/client";
import type { EditableRubric } from "../../api/schema";
import { Badge, Card, Loaded } from "../../ui/basics";
import { Discard } from "../../ui/Discard";
import { Act, Ask, Field } from "../../ui/forms";
import { useDraft } from "../../ui/useDraft";
import { useRubric } from "./waiting";

export function Rubric() {
  return <Loaded query={useRubric()}>{(rubric) => <Editor rubric={rubric} />}</Loaded>;
}

function Editor({ rubric: { criteria, confirmed } }: { rubric: EditableRubric }) {
  const [edit, setEdit, discard] = useDraft<{ text: string; from: string } | null>("rubric", null);
  const text = edit?.text ?? criteria;
  // Another person's text can arrive just before a click, so one click never replaces it.
  const isOutdated = edit !== null && edit.from !== criteria;
  const wouldReplace = confirmed || isOutdated;
  const save = () => api.POST("/api/rubric/confirm", { body: { text, seen: criteria } });
  return (
    <Card
      title={
        <>
          The rubric{" "}
          {criteria && <Badge of={confirmed ? "active" : "review"}>{confirmed ? "in use" : "a draft"}</Badge>}
        </>
      }
    >
      <p className="quiet">
        Where there is no right answer, a judge compares answers by it. It is <code>rubric.md</code> in the agent's
        folder.
      </p>
      {isOutdated && (
        <div className="notice warn stack">
          <p>The rubric has changed since you began this edit. Yours would replace this:</p>
          <pre>{criteria}</pre>
        </div>
      )}
      <Field
        label="What makes an answer good"
        rows={10}
        value={text}
        onChange={(event) => setEdit({ text: event.target.value, from: edit?.from ?? criteria })}
      />
      <div className="row">
        {!wouldReplace && text && (
          <Act className="primary" act={save} onDone={discard}>
            Confirm
          </Act>
        )}
        {wouldReplace && edit && text.trim() && (
          <Ask className="primary" title="Replace the rubric?" verb="Replace" act={save} onDone={discard}>
            <p>The judge goes by your new text from now on. This text is not kept:</p>
            <pre>{criteria}</pre>
          </Ask>
        )}
        {edit && <Discard isEmpty={text === criteria || !text.trim()} discard={discard} />}
        {!text && !confirmed && <Act act={() => api.POST("/api/rubric/draft")}>Draft a rubric</Act>}
      </div>
    </Card>
  );
}
