import { Link } from "wouter";
import { api } from "../../api/client";
import { useIdentity, usePages, useRead } from "../../api/queries";
import type { Activation, ListedVersion } from "../../api/schema";
import "../../styles/results.css";
import { Badge, Card, Message, View } from "../../ui/basics";
import { counted, moment, percent } from "../../ui/format";
import { Ask, Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { Filters, Listing } from "../../ui/Listing";
import { Text } from "../../ui/Text";
import { authorOf } from "./authors";
import { RollBack } from "./RollBack";
import { useVersions } from "./useVersions";
import { VersionDiff } from "./VersionDiff";

const MOVES: Record<Activation["kind"], string> = {
  init: "was created",
  promotion: "was approved",
  refit: "was refitted on every case",
  rollback: "was made active again",
};

export function Versions() {
  const [q] = useParam("q");
  const active = useIdentity().data?.version ?? 1;
  const pages = usePages(["history", q], (cursor) => api.GET("/api/versions", { params: { query: { q, cursor } } }));
  return (
    <View title="Versions" about="Every version that has been active. None is ever changed.">
      <LiveTests />
      <Filters />
      <div className="stack">
        <Listing pages={pages} heads={["Version", "Change", "Evidence", "Score", "Actions"]} empty={null}>
          {(version) => <Row key={version.id} of={version} active={active} />}
        </Listing>
      </div>
      <Comparison active={active} />
      <Activations />
    </View>
  );
}

function Row({ of, active }: { of: ListedVersion; active: number }) {
  const { version, scoring } = of;
  const why = <Text short>{of.rationale}</Text>;
  return (
    <tr>
      <td className="tight">
        <b>Version {version}</b> {version === active && <Badge of="running">active</Badge>}
        {of.is_undone && version !== active && <Badge of="plain">rolled back</Badge>}
      </td>
      <td className="wide lead">
        {of.proposal_id ? <Link href={`/inbox/${of.proposal_id}`}>{why}</Link> : why}
        <div className="quiet">
          By {authorOf(of.author)} · {moment(of.created_at)}
        </div>
      </td>
      <td>
        <Grounds version={of} />
      </td>
      <td className="tight">
        <div>
          <Link href={`/results?version=${version}`}>
            {scoring?.score == null ? "Not scored" : `${percent(scoring.score)} of ${counted(scoring.cases, "case")}`}
          </Link>
        </div>
      </td>
      <td className="tight">
        <div className="row end">
          {version !== active && (
            <RollBack to={version} label={version < active ? "Roll back to this" : "Return to this"} />
          )}
          <Link className="button" href={`/chat?version=${version}`}>
            Try
          </Link>
        </div>
      </td>
    </tr>
  );
}

function Grounds({ version }: { version: ListedVersion }) {
  if (!version.parent) return null;
  if (version.grounds === "refit") return <Badge of="refit" />;
  return version.proven ? <Badge of="proven">proven {version.grounds}</Badge> : <Badge of="unproven" />;
}

function Comparison({ active }: { active: number }) {
  const [older, setOlder] = useParam("old");
  const [newer, setNewer] = useParam("new");
  const { all, options } = useVersions(Number(older), Number(newer));
  const to = Number(newer) || (active === 1 ? (all[0]?.version ?? 1) : active);
  const from = Number(older) || (all.find((each) => each.version === to)?.parent ?? 1);
  return (
    <Card title="Compare">
      {all.length < 2 ? (
        <p className="quiet">
          There is one version so far. Choose Improve on the <Link href="/">overview</Link>, or edit the{" "}
          <Link href="/backstory">backstory</Link>.
        </p>
      ) : (
        <>
          <div className="toolbar">
            <div className="row">
              <Select label="From" options={options} value={from} onPick={setOlder} />
              <Select label="To" options={options} value={to} onPick={setNewer} />
            </div>
            {from !== to && (
              <Link className="button" href={`/results?version=${to}&against=${from}`}>
                Compare case by case
              </Link>
            )}
          </div>
          <VersionDiff from={from} to={to} />
        </>
      )}
    </Card>
  );
}

function LiveTests() {
  const { data = [] } = useRead(["trials"], () => api.GET("/api/trials"));
  if (!data.length) return null;
  return (
    <Card title="Live ratings">
      {data.map((test) => (
        <div className="row" key={test.kind}>
          <Badge of={test.status} />
          <p className="grow">
            <Link href={`/inbox/${test.proposal_id}`}>
              {test.kind === "trial"
                ? `An A/B test on ${percent(test.share)} of traffic`
                : "Monitoring of the last change"}
            </Link>
            : <Message text={test.reason || `${test.figures}.`} />
          </p>
          {test.kind === "trial" && test.status === "running" && (
            <Ask
              label="Stop the test"
              title="Stop the A/B test?"
              verb="Stop it"
              act={() => api.POST("/api/trials/stop")}
            >
              <p>All traffic goes to version {test.baseline} again, and the proposal waits for you in the Inbox.</p>
            </Ask>
          )}
        </div>
      ))}
    </Card>
  );
}

function Activations() {
  const { data = [] } = useRead(["activations"], () =>
    api.GET("/api/activations", { params: { query: { limit: 20 } } }),
  );
  return (
    <Card title="Latest activations">
      <ul className="plain">
        {data.map((move) => (
          <li key={move.at}>
            <span className="quiet">{moment(move.at)}</span> <b>Version {move.version}</b> {MOVES[move.kind]} by{" "}
            {authorOf(move.actor, move.by)}.<Text short>{move.reason}</Text>
          </li>
        ))}
      </ul>
    </Card>
  );
}
