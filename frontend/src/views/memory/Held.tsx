import { api } from "../../api/client";
import { usePages } from "../../api/queries";
import type { HeldFact } from "../../api/schema";
import { Button, Card, Empty, Problem } from "../../ui/basics";
import { moment } from "../../ui/format";
import { Act } from "../../ui/forms";
import { Text } from "../../ui/Text";
import { Box } from "../../ui/trajectory/Messages";
import { ForgetFact, type OnDone } from "./actions";
import { Source } from "./provenance";

/** Facts that came from a user or a tool, and that nobody else is told until an operator approves them. */
export function Held({ filters, onDone }: { filters: { q: string; user?: string }; onDone?: OnDone }) {
  const { query, items } = usePages(["held", filters], (cursor) =>
    api.GET("/api/memory/held", { params: { query: { ...filters, cursor } } }),
  );
  if (!query.data) return query.error ? <Problem error={query.error} /> : <p className="quiet loading">Loading…</p>;
  return (
    <div className="stack loose">
      {!items.length && <Empty title="No held fact here">One that a user or a tool would share waits for you.</Empty>}
      {items.map((fact) => (
        <Review key={fact.id} fact={fact} onDone={onDone} />
      ))}
      {query.hasNextPage && (
        <Button className="more" onClick={() => query.fetchNextPage()}>
          Show more
        </Button>
      )}
    </div>
  );
}

function Review({ fact, onDone }: { fact: HeldFact; onDone?: OnDone }) {
  const params = { path: { fact_id: fact.id } };
  return (
    <Card title={<span className="text">{fact.key}</span>}>
      <p className="quiet">
        From <Source fact={fact} /> · {moment(fact.created_at)} · {fact.reason}
      </p>
      <div className="columns">
        <Box kind="user" title="Every user would be told">
          <Text exact>{fact.value}</Text>
        </Box>
        <Box title="It replaces">
          {fact.replaces ? <Text exact>{fact.replaces.value}</Text> : <p className="quiet">Nothing. It is new.</p>}
        </Box>
      </div>
      <div className="row">
        <Act className="primary" act={() => api.POST("/api/memory/{fact_id}/approve", { params })} onDone={onDone}>
          Share with everyone
        </Act>
        <ForgetFact fact={fact} />
      </div>
    </Card>
  );
}
