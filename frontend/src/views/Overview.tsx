import { Link } from "wouter";
import { api } from "../api/client";
import { useRead, useWaiting } from "../api/queries";
import type { Overview as Figures, Status } from "../api/schema";
import { Badge, Card, Empty, Loaded, Message, View } from "../ui/basics";
import { Chart } from "../ui/Chart";
import { dollars, number, percent, seconds } from "../ui/format";
import { Select } from "../ui/forms";
import { useParam } from "../ui/hooks";
import { Improve } from "../ui/Jobs";

const RANGES = [
  ["1", "Last day"],
  ["7", "Last week"],
  ["", "Last 30 days"],
  ["365", "Last year"],
];
const SHOWN_ABOVE = /^(Decide on|prop_|Answer |Look for a gain|Add cases)/;

export function Overview() {
  const [days, setDays] = useParam("days");
  const query = useRead(["overview", days], () =>
    api.GET("/api/overview", { params: { query: { days: Number(days) || 30 } } }),
  );
  return (
    <View
      title="Overview"
      about={query.data?.status.model}
      actions={
        <>
          <Select label="Period" options={RANGES} value={days} onPick={setDays} />
          <Improve />
        </>
      }
    >
      <Loaded query={query}>
        {(figures) => (
          <>
            <Standing status={figures.status} />
            <Needs status={figures.status} />
            <Charts figures={figures} />
          </>
        )}
      </Loaded>
    </View>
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
        <dt>Its recent rating</dt>
        <dd>
          {doing?.rating == null ? "–" : percent(doing.rating)}{" "}
          <small>{doing?.rated ? `from ${number(doing.rated)}` : "none yet"}</small>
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
  const { proposals, questions } = useWaiting();
  const items = [
    ...questions.map((each) => ({ id: each.id, kind: "waiting", word: "question", text: each.question })),
    ...proposals.map((each) => ({ id: each.id, kind: each.status, word: each.status, text: each.rationale })),
  ];
  const notes = [...status.live, ...status.next_steps.filter((step) => !SHOWN_ABOVE.test(step))];
  return (
    <Card title="Needs a person">
      <ul className="plain">
        {items.slice(0, 5).map((item) => (
          <li key={item.id} className="line">
            <Badge of={item.kind}>{item.word}</Badge> <Link href={`/inbox/${item.id}`}>{item.text}</Link>
          </li>
        ))}
        {items.length > 5 && (
          <li>
            <Link href="/inbox">And {items.length - 5} more in the inbox</Link>
          </li>
        )}
        {notes.map((note) => (
          <li key={note}>
            <Message text={note} />
          </li>
        ))}
        {!items.length && !notes.length && (
          <li className="quiet">
            Nothing waits for you.{" "}
            {status.learn_cases ? (
              "Choose Improve to look for a gain."
            ) : (
              <>
                To improve, it needs <Link href="/cases">cases</Link> or <Link href="/inbox/labels">labelled runs</Link>
                .
              </>
            )}
          </li>
        )}
      </ul>
    </Card>
  );
}

function Charts({ figures: { periods, activations, step_seconds } }: { figures: Figures }) {
  if (!periods.length) {
    return (
      <Empty title="No runs in this period">
        <Link href="/chat">Chat with the agent</Link>, or send runs to <code>POST /api/runs</code>. Quality, cost and
        latency will show here.
      </Empty>
    );
  }
  const common = { periods, activations, stepSeconds: step_seconds };
  const isPriced = periods.some((period) => period.usd);
  return (
    <div className="columns">
      <Chart
        {...common}
        title="Rating"
        value={(period) => period.rating}
        format={percent}
        highest={1}
        absent="No run has been rated"
      />
      <Chart
        {...common}
        title="Runs that completed"
        value={({ runs, failed }) => (runs ? 1 - failed / runs : null)}
        format={percent}
        highest={1}
      />
      <Chart
        {...common}
        title={isPriced ? "Cost per run" : "Tokens per run"}
        value={(period) => (isPriced ? period.usd : period.tokens)}
        format={isPriced ? dollars : number}
      />
      <Chart {...common} title="Mean latency" value={(period) => period.seconds} format={seconds} />
    </div>
  );
}
