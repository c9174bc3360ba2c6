import { Link } from "wouter";
import { api } from "../api/client";
import { useIdentity, usePages, useRead } from "../api/queries";
import type { ListedVersion } from "../api/schema";
import { Badge, Card, Loaded, Message, Text, View } from "../ui/basics";
import { Diff } from "../ui/Diff";
import { moment, percent } from "../ui/format";
import { Act, Ask, Field, Select } from "../ui/forms";
import { useParam } from "../ui/hooks";
import { Filters, Listing } from "../ui/Listing";

export function RollBack({ to, label, className }: { to: number; label: string; className?: string }) {
  const seen_version = useIdentity().data?.version;
  return (
    <Ask
      className={className}
      label={label}
      title={`Make version ${to} active?`}
      verb="Make it active"
      act={(values) => api.POST("/api/rollback", { body: { version: to, seen_version, reason: values("reason") } })}
    >
      <p className="quiet">It applies from the next run. Memory stays as it is, and you can come back at any time.</p>
      <Field label="Reason" name="reason" />
    </Ask>
  );
}

export function Versions() {
  const [q] = useParam("q");
  const active = useIdentity().data?.version ?? 1;
  const pages = usePages(["history", q], (cursor) => api.GET("/api/versions", { params: { query: { q, cursor } } }));
  return (
    <View title="Versions" about="Every version that has been active. None is ever changed.">
      <LiveTests />
      <Filters />
      <Listing pages={pages} heads={["Version", "Change", "Evidence", "By", "Made", "Actions"]} empty={null}>
        {(version) => (
          <tr key={version.id}>
            <td className="tight">
              <b>{version.version}</b> {version.version === active && <Badge of="running">active</Badge>}
            </td>
            <td className="wide">
              {version.proposal_id ? (
                <Link href={`/inbox/${version.proposal_id}`}>
                  <Text short>{version.rationale}</Text>
                </Link>
              ) : (
                version.rationale
              )}
            </td>
            <td>
              <Grounds version={version} />
            </td>
            <td className="tight">{version.author}</td>
            <td className="tight quiet">{moment(version.created_at)}</td>
            <td className="tight">
              <div className="row end">
                {version.version !== active && (
                  <RollBack
                    to={version.version}
                    label={version.version < active ? "Roll back to this" : "Return to this"}
                  />
                )}
                <Link className="button" href={`/chat?version=${version.version}`}>
                  Try
                </Link>
              </div>
            </td>
          </tr>
        )}
      </Listing>
      <Comparison active={active} />
      <Activations />
    </View>
  );
}

function Grounds({ version }: { version: ListedVersion }) {
  if (!version.parent) return null;
  if (version.grounds === "refit") return <Badge of="refit" />;
  return version.proven ? <Badge of="proven">proven {version.grounds}</Badge> : <Badge of="unproven" />;
}

function Comparison({ active }: { active: number }) {
  const { data: all = [] } = useRead(["versions"], () =>
    api.GET("/api/versions", { params: { query: { limit: 500 } } }),
  );
  const [from, setFrom] = useParam("old");
  const [to, setTo] = useParam("new");
  const newer = Number(to) || (active === 1 ? (all[0]?.version ?? 1) : active);
  const query = { old: Number(from) || (all.find((each) => each.version === newer)?.parent ?? 1), new: newer };
  const diff = useRead(["diff", query], () => api.GET("/api/diff", { params: { query } }));
  const options = all.map((each) => [`${each.version}`, `Version ${each.version}`]);
  return (
    <Card title="Compare">
      {all.length < 2 ? (
        <p className="quiet">
          There is one version so far. Choose Improve on the <Link href="/">overview</Link>, or edit the{" "}
          <Link href="/backstory">backstory</Link>.
        </p>
      ) : (
        <>
          <div className="filters">
            <Select label="From" options={options} value={query.old} onPick={setFrom} />
            <Select label="To" options={options} value={query.new} onPick={setTo} />
          </div>
          <Loaded query={diff}>{(parts) => <Diff parts={parts} />}</Loaded>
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
            <Act act={() => api.POST("/api/trials/stop")}>Stop the trial</Act>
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
          <li key={move.at} className="line">
            <span className="quiet">{moment(move.at)}</span> <b>Version {move.version}</b>, {move.kind} by{" "}
            {move.by ?? `the ${move.actor}`}. {move.reason}
          </li>
        ))}
      </ul>
    </Card>
  );
}
