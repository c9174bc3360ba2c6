import { Link } from "wouter";
import { api } from "../api/client";
import { usePages } from "../api/queries";
import type { RunView } from "../api/schema";
import { Badge, Empty, Text, View } from "../ui/basics";
import { moment, number, percent, tokens } from "../ui/format";
import { Field, Select } from "../ui/forms";
import { useParam } from "../ui/hooks";
import { Filters, Listing } from "../ui/Listing";

const STATUSES = ["completed", "failed", "running", "waiting", "paused", "queued", "cancelled"];

export const versionOf = (run: RunView) => (run.imported ? "imported" : run.version ? `v${run.version}` : "on trial");

export function Runs() {
  const [q] = useParam("q");
  const [status, setStatus] = useParam("status");
  const [rated, setRated] = useParam("rated");
  const [version, setVersion] = useParam("version");
  const [user, setUser] = useParam("user");
  const query = {
    q,
    status: (status || undefined) as RunView["status"] | undefined,
    rated: (rated || undefined) as "good" | undefined,
    version: Number(version) || undefined,
    user: user || undefined,
  };
  const pages = usePages(["runs", query], (cursor) =>
    api.GET("/api/runs", { params: { query: { ...query, cursor } } }),
  );
  return (
    <View title="Runs">
      <Filters>
        <Select
          label="Status"
          value={status}
          onPick={setStatus}
          options={[["", "Any"], ...STATUSES.map((each) => [each, each])]}
        />
        <Select
          label="Rating"
          value={rated}
          onPick={setRated}
          options={{ "": "Any", good: "good", bad: "bad", unrated: "unrated" }}
        />
        <Field
          label="Version"
          type="number"
          min={1}
          value={version}
          onInput={(event) => setVersion(event.currentTarget.value)}
        />
        <Field label="User" value={user} onInput={(event) => setUser(event.currentTarget.value)} />
      </Filters>
      <Listing
        pages={pages}
        heads={["Input", "Output", "Status", "Rating", "Version", "Tokens", "Started"]}
        empty={
          <Empty title="No runs yet">
            <Link href="/chat">Chat with the agent</Link>, or bring past conversations with{" "}
            <code>asi runs import FILE</code>.
          </Empty>
        }
      >
        {(run) => (
          <tr key={run.id}>
            <td className="wide">
              <Link href={`/runs/${run.id}`}>
                <Text short>{run.input}</Text>
              </Link>
            </td>
            <td className="wide">
              <Text short>{run.error ?? run.output}</Text>
            </td>
            <td>
              <Badge of={run.status} /> {run.cut_short && <Badge of="cut short" />}
            </td>
            <td className="tight">{run.rating === null ? "" : percent(run.rating)}</td>
            <td className="tight">{versionOf(run)}</td>
            <td className="tight">{number(tokens(run.usage))}</td>
            <td className="tight quiet">{moment(run.started_at)}</td>
          </tr>
        )}
      </Listing>
    </View>
  );
}
