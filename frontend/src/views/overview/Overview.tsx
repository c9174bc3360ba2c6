import { useState } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import type { ImportedRuns, Status } from "../../api/schema";
import { Badge, Card, Loaded, Message, View } from "../../ui/basics";
import { useInbox } from "../inbox/waiting";
import "../../styles/overview.css";
import { number, percent } from "../../ui/format";
import { Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { Improve } from "../../ui/Improve";
import { Charts } from "./Charts";
import { Imported, ImportLog } from "./ImportLog";
import { Insights } from "./Insights";

const MOST_LISTED = 5;
const RANGES = [
  ["1", "Last day"],
  ["7", "Last week"],
  ["", "Last 30 days"],
  ["365", "Last year"],
];
/** The advice that this screen gives in another form. */
const SHOWN_ALREADY =
  /^(Decide on|prop_|Answer |Look for a gain|Add cases|Carry on with|(Fix|See) what goes wrong|rubric.md is a draft|Approve or forget)/;

export function Overview() {
  const [days, setDays] = useParam("days");
  const query = useRead(["overview", days], () =>
    api.GET("/api/overview", { params: { query: { days: Number(days) || 30 } } }),
  );
  const latest = useRead(["latest run"], () => api.GET("/api/runs", { params: { query: { limit: 1 } } }));
  const hasRuns = latest.data?.length !== 0;
  const [imported, setImported] = useState<ImportedRuns>();
  return (
    <View
      title="Overview"
      about={query.data?.status.model}
      actions={
        <>
          <Select label="Period" options={RANGES} value={days} onPick={setDays} />
          <ImportLog onDone={setImported} />
          <Improve className="" />
        </>
      }
    >
      {imported && <Imported done={imported} />}
      <Loaded query={query}>
        {(figures) => (
          <>
            {latest.isPending || (hasRuns ? <Insights /> : <Begin onImported={setImported} />)}
            <Needs status={figures.status} />
            <Standing status={figures.status} />
            {hasRuns && <Charts figures={figures} />}
          </>
        )}
      </Loaded>
    </View>
  );
}

function Begin({ onImported }: { onImported: (done: ImportedRuns) => void }) {
  return (
    <section className="card begin">
      <h2 className="large">Begin with your agent's past conversations</h2>
      <ol>
        <li>Import a log. A week's worth is plenty, and it needs no labels.</li>
        <li>See what goes wrong most, and start a search for a fix.</li>
        <li>Pick the better of two answers a few times. The fix goes live once that proves it.</li>
      </ol>
      <div className="row">
        <ImportLog className="primary" onDone={onImported} />
      </div>
      <p className="quiet">
        With no log, <Link href="/chat">chat with the agent</Link>, add <Link href="/cases">labelled cases</Link>, or
        send OpenTelemetry traces to this server with a token from <Link href="/access">Access</Link>.
      </p>
    </section>
  );
}

function Standing({ status }: { status: Status }) {
  const { doing } = status;
  return (
    <dl className="figures">
      <div>
        <dt>Active version</dt>
        <dd>
          {status.version} {status.version > 1 && <Badge of={status.proven ? "proven" : "unproven"} />}
        </dd>
      </div>
      <div>
        <dt>Recent rating</dt>
        <dd>
          {doing?.rating == null ? "–" : percent(doing.rating)}{" "}
          <small>{doing?.rated ? `from ${number(doing.rated)} rated` : "none yet"}</small>
        </dd>
      </div>
      <div>
        <dt>Cases</dt>
        <dd>
          {number(status.learn_cases + status.heldout_cases)} <small>{number(status.heldout_cases)} held out</small>
        </dd>
      </div>
      <div>
        <dt>Learned examples and rules</dt>
        <dd>
          {number(status.examples + status.rules)} <small>and {number(status.shared_facts)} in memory</small>
        </dd>
      </div>
    </dl>
  );
}

function Needs({ status }: { status: Status }) {
  const waiting = useInbox();
  const notes = [...status.live, ...status.next_steps.filter((step) => !SHOWN_ALREADY.test(step))];
  if (!waiting.length && !notes.length) return null;
  return (
    <Card title="Needs a person">
      <ul className="plain">
        {waiting.slice(0, MOST_LISTED).map((item) => (
          <li key={item.href} className="line">
            <Badge of={item.status} /> <Link href={item.href}>{item.text}</Link>
          </li>
        ))}
        {waiting.length > MOST_LISTED && (
          <li>
            <Link href="/inbox">And {waiting.length - MOST_LISTED} more in the inbox</Link>
          </li>
        )}
        {notes.map((note) => (
          <li key={note}>
            <Message text={note} />
          </li>
        ))}
      </ul>
    </Card>
  );
}
