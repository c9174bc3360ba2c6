import { Link } from "wouter";
import { api } from "../../api/client";
import { usePages, useRead } from "../../api/queries";
import type { Insight as Found, Frequency } from "../../api/schema";
import "../../styles/overview.css";
import { Badge, Card, Loaded, View } from "../../ui/basics";
import { moment } from "../../ui/format";
import { JobStatus, useJobs } from "../../ui/JobStatus";
import { Listing } from "../../ui/Listing";
import { Proposed, standingOf } from "../../ui/Proposed";
import { Text } from "../../ui/Text";
import { Actions, Look, Looking } from "./actions";
import { howMany, rate, Standing, Trend } from "./frequency";

const paramsOf = (id: string) => ({ path: { insight_id: id } });

export function Insight({ id }: { id: string }) {
  const query = useRead(["insight", id], () => api.GET("/api/insights/{insight_id}", { params: paramsOf(id) }));
  return (
    <View title="Insight" actions={<Look label="Count again" />}>
      <Looking />
      <Loaded query={query}>
        {(insight) => (
          <>
            <Card>
              <h2 className="large text" dir="auto">
                {insight.title} <Standing insight={insight} />
              </h2>
              <Rates insight={insight} />
              <Actions insight={insight} />
            </Card>
            <Fixes id={id} />
            <Runs id={id} />
          </>
        )}
      </Loaded>
    </View>
  );
}

function Rates({ insight }: { insight: Found }) {
  const { before_fix, since_fix, fixed_in } = insight;
  return (
    <>
      <dl className="figures">
        {before_fix && since_fix ? (
          <>
            <Rate name="Before the fix" frequency={before_fix} />
            <Rate name={`Since version ${fixed_in}`} frequency={since_fix} />
          </>
        ) : (
          <Rate name="How often" frequency={insight} />
        )}
      </dl>
      <Trend insight={insight} large />
    </>
  );
}

function Rate({ name, frequency }: { name: string; frequency: Frequency }) {
  return (
    <div>
      <dt>{name}</dt>
      <dd>
        {frequency.conversations ? rate(frequency) : "–"}{" "}
        <small>
          {frequency.conversations ? howMany(frequency) : "None checked yet. Count again when new runs have come in."}
        </small>
      </dd>
    </div>
  );
}

/** The changes that were proposed for it, and its latest search if that has none to show. */
function Fixes({ id }: { id: string }) {
  const params = paramsOf(id);
  const fixes = useRead(["fixes", id], () => api.GET("/api/insights/{insight_id}/proposals", { params })).data ?? [];
  const job = useJobs().data?.find((each) => each.insight_id === id);
  return (
    <>
      {(job?.status === "running" || !job?.proposal) && <JobStatus job={job} />}
      {fixes.map((fix) => {
        const [tone, words] = standingOf(fix);
        return (
          <Card
            key={fix.id}
            title={
              <>
                A fix <Badge of={tone}>{words}</Badge>
              </>
            }
          >
            <Text short>{fix.rationale}</Text>
            <Proposed proposal={fix} />
          </Card>
        );
      })}
    </>
  );
}

function Runs({ id }: { id: string }) {
  const pages = usePages(["insight runs", id], (cursor) =>
    api.GET("/api/insights/{insight_id}/runs", { params: { ...paramsOf(id), query: { cursor } } }),
  );
  return (
    <>
      <h2>Runs that show it</h2>
      <Listing
        pages={pages}
        heads={["Input", "Answer", "When"]}
        empty={<p className="quiet">No stored run shows it.</p>}
      >
        {(run) => (
          <tr key={run.id}>
            <td className="wide">
              <Link href={`/runs/${run.id}`}>
                <Text short>{run.input || "(no text)"}</Text>
              </Link>
            </td>
            <td className="wide">
              <Text short>{run.error ?? run.output}</Text>
            </td>
            <td className="tight quiet">{moment(run.started_at)}</td>
          </tr>
        )}
      </Listing>
    </>
  );
}
