import { useEffect, useRef } from "react";
import { api } from "../../api/client";
import { usePages } from "../../api/queries";
import { Button, Empty, Problem } from "../../ui/basics";
import { Field } from "../../ui/forms";
import { Text } from "../../ui/Text";
import { useDraft } from "../../ui/useDraft";
import { Turn } from "./Turn";
import { useOutbox } from "./useOutbox";

const TURNS_AT_ONCE = 20;

type Props = { session: string; version: number | null; onSend: () => void };

export function Conversation({ session, version, onSend }: Props) {
  const [draft, setDraft, discardDraft] = useDraft(`chat/${session}/message`, "");
  const { query, items: turns } = usePages(
    ["chat", session],
    (cursor) =>
      api.GET("/api/chats/{session}", { params: { path: { session }, query: { cursor, limit: TURNS_AT_ONCE } } }),
    TURNS_AT_ONCE,
  );
  const outbox = useOutbox(session, turns, (input) => setDraft([input, draft].filter(Boolean).join("\n\n")));
  const { unconfirmed, isSending, streamed } = outbox;
  const end = useRef<HTMLDivElement>(null);
  useEffect(() => void end.current?.scrollIntoView({ block: "end" }), [turns[0]?.id, streamed, isSending]);
  const canSend = query.data !== undefined && !isSending && !unconfirmed;

  function submit() {
    if (!draft.trim() || !canSend) return;
    outbox.send(draft, version);
    discardDraft();
    onSend();
  }

  return (
    <div className="conversation">
      <div className="chat" role="log" aria-label="Conversation">
        {query.hasNextPage && (
          <Button className="more" disabled={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
            Show earlier turns
          </Button>
        )}
        {!query.data && (query.error ? <Problem error={query.error} /> : <p className="quiet loading">Loading…</p>)}
        {query.data && !turns.length && !unconfirmed && (
          <Empty title="Try the agent">
            These are real runs, so the agent's tools really run. Rate or correct an answer to teach it.
          </Empty>
        )}
        {turns.toReversed().map((run) => (
          <Turn key={run.id} run={run} streamed={run.id === outbox.streaming ? streamed : undefined} />
        ))}
        {unconfirmed && <Unconfirmed input={unconfirmed.input} outbox={outbox} />}
      </div>
      <form className="composer" action={submit}>
        <Field
          label="Message"
          rows={2}
          value={draft}
          placeholder="Enter sends, and Shift+Enter starts a new line"
          onInput={(event) => setDraft(event.currentTarget.value)}
          onKeyDown={(event) => {
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            submit();
          }}
        />
        <Button type="submit" className="primary" disabled={!canSend}>
          Send
        </Button>
      </form>
      <div ref={end} />
    </div>
  );
}

function Unconfirmed({ input, outbox }: { input: string; outbox: ReturnType<typeof useOutbox> }) {
  return (
    <>
      <div className="bubble unconfirmed">
        <Text exact>{input}</Text>
      </div>
      <div className="card" aria-busy={outbox.isSending}>
        {outbox.isSending ? (
          <Text>{outbox.streamed || "Sending…"}</Text>
        ) : (
          <>
            <p>{outbox.wasRefused ? "The message was refused." : "The server has not confirmed this message."}</p>
            <Problem error={outbox.error} />
            <div className="row thumbs">
              <Button onClick={outbox.sendAgain}>Send it again</Button>
              <Button onClick={outbox.takeBack}>Take it back</Button>
            </div>
          </>
        )}
      </div>
    </>
  );
}
