import { useEffect, useState } from "react";
import { Link } from "wouter";
import { api } from "../api/client";
import { useIdentity, useRead } from "../api/queries";
import type { CreatedToken } from "../api/schema";
import { setToken } from "../api/token";
import { Button, Empty, Loaded, Table, View } from "../ui/basics";
import { moment } from "../ui/format";
import { Ask, Field, Select } from "../ui/forms";
import { runsWith } from "../ui/names";

const ROLES = { application: "Application: runs, and end users' feedback", operator: "Operator: everything" };

export function Access() {
  const me = useIdentity().data?.token.name;
  const query = useRead(["tokens"], () => api.GET("/api/tokens"));
  const [made, setMade] = useState<CreatedToken>();
  // The secret goes once the list has lost its token, whoever revoked it.
  const isListed = query.data?.some((each) => each.name === made?.name);
  useEffect(() => (isListed ? () => setMade((now) => (now === made ? undefined : now)) : undefined), [isListed, made]);
  const actions = (
    <>
      <Button onClick={() => setToken(null)}>Sign out</Button>
      <Ask
        className="primary"
        label="Make a token"
        title="Make a token"
        verb="Make it"
        act={(values) =>
          api.POST("/api/tokens", { body: { name: values("name"), role: values("role") as "operator" } })
        }
        onDone={setMade}
      >
        <Field label="Name" name="name" required />
        <Select label="Role" name="role" options={ROLES} />
      </Ask>
    </>
  );
  return (
    <View title="Access" about={me && `Your decisions are recorded under the name “${me}”.`} actions={actions}>
      {made && (
        <p className="notice good" role="status">
          Copy it now, as it is not stored: <code>{made.token}</code>
        </p>
      )}
      <Loaded query={query}>
        {(tokens) =>
          tokens.length ? (
            <Table heads={["Name", "Role", "Made", "Last used", "Actions"]}>
              {tokens.map(({ name, role, created_at, last_used_at }) => (
                <tr key={name}>
                  <td>{name}</td>
                  <td>{role}</td>
                  <td className="quiet" data-label="Made">
                    {moment(created_at)}
                  </td>
                  <td className="quiet" data-label="Last used">
                    {last_used_at ? moment(last_used_at) : "never"}
                  </td>
                  <td>
                    <div className="row end">
                      <Link className="button" href={runsWith({ token: name })}>
                        Its runs
                      </Link>
                      <Ask
                        title={`Revoke ${name}?`}
                        verb="Revoke"
                        act={() => api.DELETE("/api/tokens/{name}", { params: { path: { name } } })}
                      >
                        <p>
                          {name === me
                            ? "You are signed in with it, so you will be signed out."
                            : "Whoever uses it is refused from their next request."}
                        </p>
                      </Ask>
                    </div>
                  </td>
                </tr>
              ))}
            </Table>
          ) : (
            <Empty title="No token is stored">
              Make one for each teammate, and one for each application that calls the agent.
            </Empty>
          )
        }
      </Loaded>
    </View>
  );
}
