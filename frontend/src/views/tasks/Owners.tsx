import { useState } from "react";
import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import { Button } from "../../ui/basics";
import { Field } from "../../ui/forms";
import { useParam } from "../../ui/hooks";

const MOST_SHOWN = 12;

/** Each task belongs to the operator or to one end user. */
export function Owners() {
  const [user, setUser] = useParam("user");
  const [q, setQ] = useState("");
  const { data: owners = [] } = useRead(["task owners", q], () =>
    api.GET("/api/tasks/owners", { params: { query: { q, limit: MOST_SHOWN + 1 } } }),
  );
  if (!owners.length && !q && !user) return null;
  const counts = new Map<string, number | undefined>(owners.slice(0, MOST_SHOWN).map((it) => [it.user, it.tasks]));
  if (user && !counts.has(user)) counts.set(user, undefined);
  return (
    <fieldset className="row owners">
      <legend className="quiet">Whose tasks</legend>
      <Button aria-pressed={!user} onClick={() => setUser("")}>
        The operator's
      </Button>
      {[...counts].map(([name, tasks]) => (
        <Button key={name} aria-pressed={name === user} onClick={() => setUser(name)}>
          <span className="line">{name}</span> <span className="quiet">{tasks}</span>
        </Button>
      ))}
      {(q || owners.length > MOST_SHOWN) && (
        <div className="unlabelled">
          <Field
            label="Find another user"
            placeholder="Find another user"
            value={q}
            onInput={(event) => setQ(event.currentTarget.value)}
          />
        </div>
      )}
    </fieldset>
  );
}
