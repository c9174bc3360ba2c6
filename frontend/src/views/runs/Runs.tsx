import { Link } from "wouter";
import { api } from "../../api/client";
import { usePages } from "../../api/queries";
import type { RunView } from "../../api/schema";
import { Badge, Empty, View } from "../../ui/basics";
import { Chosen } from "../../ui/Chosen";
import { Rating } from "../../ui/Feedback";
import { moment, number, tokens } from "../../ui/format";
import { Field, Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { Filters, Listing } from "../../ui/Listing";
import { operatorName, runsWith, userName, versionOf } from "../../ui/names";
import { Text } from "../../ui/Text";

const STATUSES = ["completed", "failed", "running", "waiting", "paused", "queued", "cancelled"];

export function Runs() {
  const [status, setStatus] = useParam("status");
  const [rated, setRated] = useParam("rated");
  const [version, setVersion] = useParam("version");
  const query = {
    q: useParam("q")[0],
    status: (status || undefined) as RunView["status"] | undefined,
    rated: (rated || undefined) as "good" | undefined,
    version: Number(version) || undefined,
    user: useParam("user")[0] || undefined,
    session: useParam("session")[0] || undefined,
    token: useParam("token")[0] || undefined,
  };
  const pages = usePages(["runs", query], (cursor) =>
    api.GET("/api/runs", { params: { query: { ...query, cursor } } }),
  );
  return (
    <View title="Runs" about="Search finds a run by its text, its user, its token or its id.">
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
        <Chosen param="user">{(user) => `User ${userName(user)}`}</Chosen>
        <Chosen param="session">{(session) => `Conversation ${session}`}</Chosen>
        <Chosen param="token">{(token) => `Sent by ${operatorName(token)}`}</Chosen>
      </Filters>
      <Listing
        pages={pages}
        heads={["Input", "Output", "User", "Status", "Rating", "Version", "Tokens", "Started"]}
        empty={
          <Empty title="No runs yet">
            <Link href="/chat">Chat with the agent</Link>, or import a log on the <Link href="/">Overview</Link>.
          </Empty>
        }
      >
        {(run) => <Row key={run.id} run={run} />}
      </Listing>
    </View>
  );
}

function Row({ run }: { run: RunView }) {
  const user = run.user && userName(run.user);
  return (
    <tr>
      <td className="wide">
        <Link href={`/runs/${run.id}`}>
          <Text short>{run.input.trim() || "(no text)"}</Text>
        </Link>
      </td>
      <td className="wide">
        <Text short>{run.error ?? run.output}</Text>
      </td>
      <td className="sender">
        {user && <Link href={runsWith({ user: run.user })}>{user}</Link>}
        {run.token && !user?.endsWith("in Chat") && (
          <Link className="quiet" href={runsWith({ token: run.token })}>
            via {operatorName(run.token)}
          </Link>
        )}
      </td>
      <td>
        <Badge of={run.status} /> {run.cut_short && <Badge of="cut short" />}
      </td>
      <td className="tight">
        <Rating of={run.rating} />
      </td>
      <td className="tight">{versionOf(run)}</td>
      <td className="tight" data-label="Tokens">
        {number(tokens(run.usage))}
      </td>
      <td className="tight quiet">{moment(run.started_at)}</td>
    </tr>
  );
}
