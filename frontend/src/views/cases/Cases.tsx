import { useState } from "react";
import { useLocation } from "wouter";
import { api } from "../../api/client";
import { useIdentity, usePages } from "../../api/queries";
import type { Imported } from "../../api/schema";
import { Empty, View } from "../../ui/basics";
import { Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { Filters, Listing } from "../../ui/Listing";
import { CaseRow, Cell } from "../results/CaseRow";
import { Score } from "../results/Score";
import { AddCase, ImportFile } from "./Adding";
import { CaseEditor, CaseMarks } from "./CaseEditor";
import { ImportResult } from "./ImportPreview";
import { useChangeNotice } from "./useChangeNotice";

export function Cases() {
  const [, navigate] = useLocation();
  const [[q], [split]] = [useParam("q"), useParam("split")];
  const version = useIdentity().data?.version ?? 1;
  const [imported, setImported] = useState<Imported>();
  const [notice, onChange] = useChangeNotice();
  const query = { q, split: (split || undefined) as "learn" | undefined };
  const pages = usePages(["cases", query], (cursor) =>
    api.GET("/api/cases", { params: { query: { ...query, cursor } } }),
  );
  const actions = (
    <>
      {pages.items.length > 0 && (
        <Score version={version} onStart={() => navigate(`/results?version=${version}`)}>
          Score them
        </Score>
      )}
      <AddCase onDone={setImported} />
      <ImportFile onDone={setImported} />
    </>
  );
  const empty = (
    <Empty title="No cases yet">Import a file with the columns input and expected, or turn a run into a case.</Empty>
  );
  return (
    <View
      title="Cases"
      about="The optimizer trains on the learn cases. Held-out cases are used only to test a change."
      actions={actions}
    >
      {imported && <ImportResult of={imported} />}
      <Filters>
        <SplitFilter />
      </Filters>
      <div className="stack">
        {notice}
        <Listing pages={pages} heads={["Input", "Expected"]} empty={empty}>
          {(each) => (
            <CaseRow
              key={each.id}
              input={each.input || each.scenario}
              about={<CaseMarks of={each} />}
              cells={<Cell label="Expected">{each.wanted}</Cell>}
            >
              <CaseEditor id={each.id} onChange={onChange} />
            </CaseRow>
          )}
        </Listing>
      </div>
    </View>
  );
}

export function SplitFilter() {
  const [split, setSplit] = useParam("split");
  return (
    <Select
      label="Split"
      value={split}
      onPick={setSplit}
      options={{ "": "Both", learn: "learn", heldout: "held out" }}
    />
  );
}
