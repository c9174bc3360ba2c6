import { useState } from "react";
import { api } from "../api/client";
import { usePages } from "../api/queries";
import type { FactView } from "../api/schema";
import { Badge, Empty, Message, Text, View } from "../ui/basics";
import { Act, Ask, Field } from "../ui/forms";
import { useParam } from "../ui/hooks";
import { Filters, Listing } from "../ui/Listing";

export function Memory() {
  const [q] = useParam("q");
  const pages = usePages(["memory", q], (cursor) => api.GET("/api/memory", { params: { query: { q, cursor } } }));
  const [remembered, setRemembered] = useState<{ note: string }>();
  const add = (
    <Ask
      className="primary"
      label="Add a fact"
      title="Add a fact"
      verb="Remember it"
      act={(values) =>
        api.POST("/api/memory", { body: { key: values("key"), value: values("value"), user: values("user") || null } })
      }
      onDone={setRemembered}
    >
      <Field label="Key" name="key" required placeholder="return window" />
      <Field label="Value" name="value" rows={3} required />
      <Field label="Only for this user" name="user" placeholder="Everyone" />
    </Ask>
  );
  return (
    <View title="Memory" about="Changes apply from the next run. A rollback does not undo them." actions={add}>
      <Filters />
      {remembered?.note && (
        <p className="quiet" role="status">
          <Message text={remembered.note} />
        </p>
      )}
      <Listing
        pages={pages}
        heads={["Key", "Value", "Kind", "For", "From", "Actions"]}
        empty={<Empty title="Nothing is remembered">Add a fact, or correct an answer in the chat.</Empty>}
      >
        {(fact) => (
          <Row
            key={fact.kind === "fact" && !fact.is_held ? JSON.stringify([fact.key, fact.user, fact.session]) : fact.id}
            fact={fact}
            onDone={setRemembered}
          />
        )}
      </Listing>
    </View>
  );
}

function Row({ fact, onDone }: { fact: FactView; onDone: (remembered: { note: string }) => void }) {
  const params = { path: { fact_id: fact.id } };
  const canBeEdited = fact.kind === "fact" && fact.session === null && !fact.is_held;
  return (
    <tr>
      <td className="medium">
        <Text short>{fact.key}</Text>
      </td>
      <td className="wide">
        <Text>{fact.value}</Text>
      </td>
      <td className="tight">
        {fact.kind} {fact.is_held && <Badge of="held" />}
      </td>
      <td>{fact.user ?? (fact.session === null ? "everyone" : fact.session ? "one session" : "your own runs")}</td>
      <td className="tight" title={fact.reason}>
        {fact.source}
      </td>
      <td className="tight">
        <div className="row end">
          {fact.is_held && (
            <Act act={() => api.POST("/api/memory/{fact_id}/approve", { params })} onDone={onDone}>
              Approve
            </Act>
          )}
          {canBeEdited && (
            <Ask
              label="Edit"
              title="Edit this fact"
              verb="Save"
              act={(values) =>
                api.POST("/api/memory", { body: { key: fact.key, value: values("value"), user: fact.user } })
              }
              onDone={onDone}
            >
              <Field label="Value" name="value" rows={4} required defaultValue={fact.value} />
            </Ask>
          )}
          <Ask title="Forget this?" verb="Forget" act={() => api.DELETE("/api/memory/{fact_id}", { params })}>
            <Text short>{fact.value}</Text>
          </Ask>
        </div>
      </td>
    </tr>
  );
}
