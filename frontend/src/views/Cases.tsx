import { useRef, useState } from "react";
import { api } from "../api/client";
import { usePages } from "../api/queries";
import type { CaseView, Imported } from "../api/schema";
import { Badge, Empty, Text, View } from "../ui/basics";
import { counted, number } from "../ui/format";
import { Act, Ask, Field, Select, type Values } from "../ui/forms";
import { useParam } from "../ui/hooks";
import { Filters, Listing } from "../ui/Listing";

export function Cases() {
  const [q] = useParam("q");
  const [split, setSplit] = useParam("split");
  const [imported, setImported] = useState<Imported>();
  const query = { q, split: (split || undefined) as "learn" | undefined };
  const pages = usePages(["cases", query], (cursor) =>
    api.GET("/api/cases", { params: { query: { ...query, cursor } } }),
  );
  const actions = (
    <>
      {pages.items.length > 0 && <Act act={() => api.POST("/api/eval", { body: {} })}>Score them</Act>}
      <Ask
        label="Add a case"
        title="Add a case"
        verb="Add"
        act={(values) =>
          api.POST("/api/cases", { body: { rows: [{ input: values("input"), expected: values("expected") }] } })
        }
        onDone={setImported}
      >
        <Field label="Input" name="input" rows={3} required />
        <Field label="Expected answer" name="expected" rows={2} required />
      </Ask>
      <Upload onDone={setImported} />
    </>
  );
  return (
    <View
      title="Cases"
      about="The optimizer trains on the learn cases. Held-out cases are used only to test a change."
      actions={actions}
    >
      {imported && (
        <p className="notice good" role="status">
          Added {counted(imported.added, "case")}: {number(imported.learn)} to learn from, and{" "}
          {number(imported.heldout)} held out.
          {imported.duplicates > 0 && ` ${number(imported.duplicates)} were here already.`}
          {imported.conflicts.length > 0 &&
            ` ${counted(imported.conflicts.length, "input")} now have conflicting answers.`}
          {imported.suggested_scorer &&
            ` The ${imported.suggested_scorer} scorer would suit them better: set it in asi.toml.`}
          {imported.notes.map((note) => ` ${note}`)}
        </p>
      )}
      <Filters>
        <Select
          label="Split"
          value={split}
          onPick={setSplit}
          options={{ "": "Both", learn: "learn", heldout: "held out" }}
        />
      </Filters>
      <Listing
        pages={pages}
        heads={["Input", "Expected", "Split", "Actions"]}
        empty={
          <Empty title="No cases yet">
            Import a file with the columns input and expected, or turn a run into a case.
          </Empty>
        }
      >
        {(each) => <Row key={each.id} of={each} />}
      </Listing>
    </View>
  );
}

function Upload({ onDone }: { onDone: (imported: Imported) => void }) {
  const file = useRef<File>(undefined);
  const send = (values: Values) =>
    api.POST("/api/cases/file", {
      params: {
        query: {
          suffix: file.current?.name.match(/\.([a-z0-9]{1,10})$/i)?.[1],
          ...Object.fromEntries(
            ["input", "expected", "encoding", "sheet"].map((name) => [name, values(name) || undefined]),
          ),
        },
      },
      headers: { "Content-Type": "application/octet-stream" },
      body: "",
      bodySerializer: () => file.current,
    });
  return (
    <Ask className="primary" label="Import a file" title="Import cases" verb="Import" act={send} onDone={onDone}>
      <Field
        label="CSV, TSV, XLSX, JSON or JSON Lines"
        type="file"
        required
        onInput={(event) => {
          file.current = (event.target as HTMLInputElement).files?.[0];
        }}
      />
      <div className="row">
        <Field label="input column" name="input" placeholder="By its header" />
        <Field label="expected column" name="expected" placeholder="By its header" />
        <Field label="encoding" name="encoding" placeholder="UTF-8" />
        <Field label="sheet" name="sheet" placeholder="By its header" />
      </div>
    </Ask>
  );
}

function Row({ of }: { of: CaseView }) {
  const params = { path: { case_id: of.id } };
  return (
    <tr>
      <td className="wide">
        <Text short>{of.input}</Text>
      </td>
      <td className="wide">
        <Text short>{of.wanted}</Text>
      </td>
      <td className="tight">
        {[of.split === "learn" ? "learn" : "held out", ...(of.golden ? ["golden"] : []), ...of.tags].map((word) => (
          <Badge key={word} of="plain">
            {word}
          </Badge>
        ))}
      </td>
      <td className="tight">
        <div className="row end">
          <Ask
            label="Edit"
            title="Correct this case"
            verb="Save"
            act={(values) => api.PATCH("/api/cases/{case_id}", { params, body: { expected: values("expected") } })}
          >
            <Text short>{of.input}</Text>
            <Field label="Expected answer" name="expected" rows={3} required defaultValue={of.editable} />
          </Ask>
          <Ask title="Remove this case?" verb="Remove" act={() => api.DELETE("/api/cases/{case_id}", { params })}>
            <Text short>{of.input}</Text>
            <p className="quiet">Any example or rule that was drawn from it is withdrawn.</p>
          </Ask>
        </div>
      </td>
    </tr>
  );
}
