import { useState } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { usePages } from "../../api/queries";
import type { FactView } from "../../api/schema";
import { Badge, Empty, View } from "../../ui/basics";
import { Chosen } from "../../ui/Chosen";
import { Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { Filters, Listing } from "../../ui/Listing";
import { userName } from "../../ui/names";
import { Text } from "../../ui/Text";
import { AddFact, EditFact, ForgetFact, type OnDone, Undo } from "./actions";
import { Held } from "./Held";
import { Audience, Source } from "./provenance";

export function Memory() {
  const [show, setShow] = useParam("show");
  const filters = { q: useParam("q")[0], user: useParam("user")[0] || undefined };
  const Shown = show === "held" ? Held : Facts;
  const [written, setWritten] = useState<{ revision: number | null }>();
  return (
    <View
      title="Memory"
      about="Changes apply from the next run. A rollback does not undo them."
      actions={<AddFact onDone={setWritten} />}
    >
      <Filters>
        <Select label="Show" value={show} onPick={setShow} options={{ "": "All facts", held: "Held facts" }} />
        <Chosen param="user">{(user) => `For or from ${userName(user)}`}</Chosen>
      </Filters>
      {written?.revision && (
        <div className="row thumbs" role="status">
          Saved as revision {written.revision}.
          <Undo revision={written.revision} onDone={() => setWritten(undefined)} />
        </div>
      )}
      <Shown filters={filters} onDone={setWritten} />
    </View>
  );
}

function Facts({ filters, onDone }: { filters: { q: string; user?: string }; onDone: OnDone }) {
  const pages = usePages(["memory", filters], (cursor) =>
    api.GET("/api/memory", { params: { query: { ...filters, cursor } } }),
  );
  // An edit gives a fact a new id. Its row must stay, as another person's edit would close the dialog.
  const keyOf = (fact: FactView) => (isEditable(fact) ? JSON.stringify([fact.key, fact.user]) : fact.id);
  return (
    <Listing
      pages={pages}
      heads={["Key", "Value", "Kind", "For", "From", "Actions"]}
      empty={<Empty title="Nothing is remembered">Add a fact, or correct an answer in the chat.</Empty>}
    >
      {(fact) => <Row key={keyOf(fact)} fact={fact} onDone={onDone} />}
    </Listing>
  );
}

const isEditable = (fact: FactView) => fact.kind === "fact" && fact.session === null && !fact.is_held;

function Row({ fact, onDone }: { fact: FactView; onDone: OnDone }) {
  return (
    <tr>
      <td className="medium">
        <Text short>{fact.kind === "answer" ? "The same input again" : fact.key}</Text>
      </td>
      <td className="wide">
        <Text exact>{fact.value}</Text>
      </td>
      <td className="tight">
        {fact.kind} {fact.is_held && <Badge of="held" />}
      </td>
      <td data-label="For">
        <Audience fact={fact} />
      </td>
      <td data-label="From">
        <Source fact={fact} />
      </td>
      <td className="tight">
        <div className="row end">
          {fact.is_held && (
            <Link className="button" href={`/memory?show=held&q=${fact.id}`}>
              Review
            </Link>
          )}
          {isEditable(fact) && <EditFact fact={fact} onDone={onDone} />}
          <ForgetFact fact={fact} />
        </div>
      </td>
    </tr>
  );
}
