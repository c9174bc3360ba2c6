import { Link } from "wouter";
import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import type { RunDetail } from "../../api/schema";
import { Card, Problem } from "../../ui/basics";
import { Rating } from "../../ui/Feedback";
import { counted } from "../../ui/format";
import { runsWith } from "../../ui/names";
import { Text } from "../../ui/Text";
import { Latest, Said } from "../../ui/trajectory/Messages";

/** The other turns: the session's runs, or else the messages that came with this one. */
export function Conversation({ run }: { run: RunDetail }) {
  const params = { path: { run_id: run.id } };
  const { data, error } = useRead(["conversation", run.id], () =>
    api.GET("/api/runs/{run_id}/conversation", { params }),
  );
  if (!data) return <Problem error={error} />;
  const { turns, earlier, later } = data;
  const hasEarlierRuns = turns.length > 0 && turns[0]?.id !== run.id;
  return (
    <>
      {!hasEarlierRuns && run.history.length > 0 && (
        <Card title="Earlier in the conversation">
          <Latest items={run.history} noun="message">
            {(message, at) => <Said key={at} message={message} />}
          </Latest>
        </Card>
      )}
      {turns.length > 1 && (
        <Card title="Conversation">
          <ol className="turns" start={earlier + 1}>
            {turns.map((turn) => (
              <li key={turn.id}>
                <Link href={`/runs/${turn.id}`} aria-current={turn.id === run.id && "page"}>
                  <Text short>{turn.input.trim() || "(no text)"}</Text>
                  <div className="quiet">
                    <Text short>{turn.error ?? turn.output}</Text>
                  </div>
                  <Rating of={turn.rating} />
                </Link>
              </li>
            ))}
          </ol>
          <Link href={runsWith({ session: run.session, user: run.user })}>
            All {counted(earlier + turns.length + later, "turn")}
          </Link>
        </Card>
      )}
    </>
  );
}
