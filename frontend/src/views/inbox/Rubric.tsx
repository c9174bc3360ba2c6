import { api } from "../../api/client";
import type { EditableRubric } from "../../api/schema";
import { Badge, Card, Loaded } from "../../ui/basics";
import { Discard } from "../../ui/Discard";
import { Act, Ask, Field } from "../../ui/forms";
import { Outdated } from "../../ui/Outdated";
import { useDraft } from "../../ui/useDraft";
import { useRubric } from "./waiting";

export function Rubric() {
  return <Loaded query={useRubric()}>{(rubric) => <Editor rubric={rubric} />}</Loaded>;
}

function Editor({ rubric: { criteria, confirmed } }: { rubric: EditableRubric }) {
  const [edit, setEdit, discard] = useDraft<{ text: string; from: string } | null>("rubric", null);
  const text = edit?.text ?? criteria;
  const from = edit && text !== criteria ? edit.from : criteria;
  const isOutdated = from !== criteria;
  const save = () => api.POST("/api/rubric/confirm", { body: { text, seen: from } });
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
      {isOutdated && <Outdated now={criteria} onSeen={() => setEdit({ text, from: criteria })} />}
      <Field
        label="What makes an answer good"
        rows={10}
        value={text}
        onChange={(event) => setEdit({ text: event.target.value, from })}
      />
      <div className="row">
        {!confirmed && text && (
          <Act className="primary" disabled={isOutdated} act={save} onDone={discard}>
            Confirm
          </Act>
        )}
        {confirmed && edit && text.trim() && !isOutdated && (
          <Ask className="primary" title="Replace the rubric?" verb="Replace" act={save} onDone={discard}>
            <p>The judge goes by your new text from now on. The old text is not kept.</p>
          </Ask>
        )}
        {edit && <Discard isEmpty={text === criteria || !text.trim()} discard={discard} />}
        {!text && !confirmed && <Act act={() => api.POST("/api/rubric/draft")}>Draft a rubric</Act>}
      </div>
    </Card>
  );
}
