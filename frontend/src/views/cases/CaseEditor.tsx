import { api } from "../../api/client";
import { useAction, useRead } from "../../api/queries";
import type { CaseDetail, CaseView } from "../../api/schema";
import { Badge, Button, Loaded, Problem } from "../../ui/basics";
import { counted } from "../../ui/format";
import { Ask, Field } from "../../ui/forms";
import { Images } from "../../ui/Images";
import { Json } from "../../ui/Json";
import { Outdated } from "../../ui/Outdated";
import { Text } from "../../ui/Text";
import { useDraft } from "../../ui/useDraft";

type Props = { onChange: (what: string) => void };

const useLabelDraft = (id: string) => useDraft<{ text: string; from: string } | null>(`case/${id}`, null);

function quoted({ input, scenario }: CaseView) {
  const text = input || scenario;
  return `“${text.length > 60 ? `${text.slice(0, 60)}…` : text}”`;
}

export function CaseMarks({ of }: { of: CaseView }) {
  const [typed] = useLabelDraft(of.id);
  const words = [of.split === "learn" ? "learn" : "held out", ...(of.golden ? ["golden"] : []), ...of.tags];
  return (
    <>
      {words.map((word, at) => (
        <Badge key={at} of="plain">
          {word}
        </Badge>
      ))}
      {typed && typed.text !== of.editable && <Badge of="changed">edit not saved</Badge>}
    </>
  );
}

/** The whole of a case, with its expected answer to correct. */
export function CaseEditor({ id, onChange }: Props & { id: string }) {
  const query = useRead(["case", id], () => api.GET("/api/cases/{case_id}", { params: { path: { case_id: id } } }));
  return (
    <Loaded query={query}>
      {(of) => (
        <div className="sides">
          <Asked of={of} />
          <Expected of={of} onChange={onChange} />
        </div>
      )}
    </Loaded>
  );
}

function Asked({ of }: { of: CaseDetail }) {
  const parts = [
    ...of.history.map((turn) => [`Earlier, the ${turn.role}`, turn.content]),
    ["Input", of.input],
    ...of.follow_ups.map((text) => ["Then", text]),
    ["Scenario for the simulated user", of.scenario],
    ["All that it expects", of.wanted === of.editable ? "" : of.wanted],
  ];
  return (
    <dl className="stack case-parts">
      {parts.map(
        ([title, text], at) =>
          text && (
            <div key={at}>
              <dt>{title}</dt>
              <dd>
                <Text exact>{text}</Text>
              </dd>
            </div>
          ),
      )}
      {of.images.length > 0 && (
        <div>
          <dt>Images</dt>
          <dd>
            <Images images={of.images} />
          </dd>
        </div>
      )}
      {Object.keys(of.variables).length > 0 && (
        <div>
          <dt>Variables</dt>
          <dd>
            <Json value={of.variables} />
          </dd>
        </div>
      )}
    </dl>
  );
}

function Expected({ of, onChange }: Props & { of: CaseDetail }) {
  const [typed, setTyped, discard] = useLabelDraft(of.id);
  const params = { path: { case_id: of.id } };
  const text = typed?.text ?? of.editable;
  const isChanged = text !== of.editable;
  const from = typed && isChanged ? typed.from : of.editable;
  const isOutdated = from !== of.editable;
  const canConfirm = of.label !== null && !of.label.is_confirmed;
  const save = useAction(
    () => api.PATCH("/api/cases/{case_id}", { params, body: { expected: text, seen: from } }),
    (saved) => {
      discard();
      const lost = [
        saved.was_example && "its example",
        saved.withdrawn_rules.length && counted(saved.withdrawn_rules.length, "rule"),
      ];
      const withdrew = lost.some(Boolean) ? ` That withdrew ${lost.filter(Boolean).join(" and ")}.` : "";
      onChange(
        isChanged
          ? `Saved ${quoted(of)}.${withdrew} It has no score until you score again.`
          : `Confirmed ${quoted(of)}.`,
      );
    },
  );
  const remove = () => {
    discard();
    onChange(`Removed ${quoted(of)}.`);
  };
  return (
    <div className="stack">
      {isOutdated && <Outdated now={of.editable} onSeen={() => setTyped({ text, from: of.editable })} />}
      <Field
        label="Expected answer"
        rows={Math.min(12, 2 + Math.max(text.split("\n").length, Math.floor(text.length / 60)))}
        readOnly={save.isPending}
        value={text}
        onInput={(event) => setTyped({ text: event.currentTarget.value, from })}
      />
      {isChanged && <Stake of={of} doing="Saving" />}
      {isChanged && of.alternatives.length > 0 && (
        <p className="notice warn">Saving also drops its other right answers: {of.alternatives.join(", ")}.</p>
      )}
      <div className="row">
        <Button
          onClick={() => save.mutate()}
          className="primary"
          disabled={save.isPending || isOutdated || !(isChanged || canConfirm)}
        >
          {save.isPending ? "Saving…" : isChanged || !canConfirm ? "Save" : "Confirm the label"}
        </Button>
        {isChanged && <Button onClick={discard}>Undo my edit</Button>}
        <span className="grow" />
        <Ask
          title="Remove this case?"
          verb="Remove"
          act={() => api.DELETE("/api/cases/{case_id}", { params })}
          onDone={remove}
        >
          <Text exact>{of.input || of.scenario}</Text>
          <Stake of={of} doing="Removing it" />
          <p className="quiet">Its stored answers and scores go with it.</p>
        </Ask>
      </div>
      <Problem error={save.error} />
    </div>
  );
}

function Stake({ of, doing }: { of: CaseDetail; doing: string }) {
  if (!of.is_example && !of.rules.length) return null;
  return (
    <div className="notice warn">
      {of.is_example && (
        <p>The agent is shown this case as an example. {doing} withdraws the example at once, from every version.</p>
      )}
      {of.rules.length > 0 && <p>{doing} withdraws what was learned from this case, at once:</p>}
      {of.rules.map((rule) => (
        <p key={rule}>“{rule}”</p>
      ))}
    </div>
  );
}
