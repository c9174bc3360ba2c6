import { useState } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import type { Insight } from "../../api/schema";
import { Button, Loaded } from "../../ui/basics";
import { Actions, Look, Looking, useLook } from "./actions";
import { howMany, rate, Standing, Trend } from "./frequency";

const SHOWN_AT_FIRST = 5;

export const useInsights = () =>
  useRead(["insights"], () => api.GET("/api/insights", { params: { query: { dismissed: true } } }));

const isOpen = ({ status }: Insight) => status === "open" || status === "reopened";

export function Insights() {
  const query = useInsights();
  const hasLooked = useLook().job?.status === "done";
  const isEmpty = !query.data?.length;
  return (
    <section className="card">
      <div className="row spread">
        <h2 className="large">What goes wrong most</h2>
        <Look label={isEmpty ? "Look for faults" : "Look for more"} className={isEmpty ? "primary" : undefined} />
      </div>
      <Looking />
      <Loaded query={query}>
        {(insights) =>
          insights.length ? (
            <Ranking insights={insights} />
          ) : (
            <p className="quiet">
              {hasLooked
                ? "No recurring fault was found. Look again when there are more runs."
                : "Look through the runs to group their faults by cause, with the commonest first."}
            </p>
          )
        }
      </Loaded>
    </section>
  );
}

function Ranking({ insights }: { insights: Insight[] }) {
  const [showsAll, setShowsAll] = useState(false);
  const ranked = ["open", "fixed", "dismissed"].flatMap((status) =>
    insights.filter((each) => (isOpen(each) ? "open" : each.status) === status),
  );
  const first = ranked.filter((each) => each.status !== "dismissed").slice(0, SHOWN_AT_FIRST);
  const hidden = ranked.length - first.length;
  return (
    <>
      <ul className="plain insights" aria-label="Insights">
        {(showsAll ? ranked : first).map((insight, at) => (
          <li key={insight.id}>
            <div className="stack">
              <Link className="title" href={`/insights/${insight.id}`} dir="auto">
                {insight.title}
              </Link>
              <p className="quiet">
                {rate(insight)}: {howMany(insight)} <Standing insight={insight} />
              </p>
            </div>
            <Trend insight={insight} />
            <Actions insight={insight} isFirst={at === 0} />
          </li>
        ))}
      </ul>
      {hidden > 0 && (
        <Button className="more" aria-expanded={showsAll} onClick={() => setShowsAll(!showsAll)}>
          {showsAll ? "Show fewer" : `Show ${hidden} more`}
        </Button>
      )}
    </>
  );
}
