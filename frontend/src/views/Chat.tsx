import { useMutation } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { Link, Redirect, useParams } from "wouter";
import { api, serverEvents } from "../api/client";
import { refresh, useRead } from "../api/queries";
import type { RunView } from "../api/schema";
import { Badge, Button, Empty, Message, Problem, Text, View } from "../ui/basics";
import { cost } from "../ui/format";
import { Field, Select } from "../ui/forms";
import { useParam } from "../ui/hooks";
import { Steering, Thumbs } from "../ui/RunControls";
import { versionOf } from "./Runs";

const KEY = "asi-chat-session";
const newSession = () => `chat-${Math.random().toString(36).slice(2, 12)}`;

export function Chat() {
  const { session } = useParams();
  useEffect(() => void (session && sessionStorage.setItem(KEY, session)), [session]);
  if (session) return <Conversation key={session} session={session} />;
  const last = location.search ? null : sessionStorage.getItem(KEY);
  return <Redirect replace to={`/chat/${last ?? newSession()}${location.search}`} />;
}

function Conversation({ session }: { session: string }) {
  const [version, setVersion] = useParam("version");
  const [draft, setDraft] = useState("");
  const [streamed, setStreamed] = useState("");
  const versions = useRead(["versions"], () => api.GET("/api/versions", { params: { query: { limit: 500 } } }));
  const { data = [] } = useRead(["chat", session], () =>
    api.GET("/api/runs", { params: { query: { session, limit: 200 } } }),
  );
  const send = useMutation({
    async mutationFn({ input }: { input: string; earlier: number }) {
      setStreamed("");
      const body = { input, session, version: Number(version) || null };
      for await (const event of serverEvents(api.POST("/api/runs/stream", { body, parseAs: "stream" }))) {
        const delta = event.event === "delta" && (JSON.parse(event.data) as { text: string; restart: boolean });
        if (delta) setStreamed((text) => (delta.restart ? "" : text) + delta.text);
      }
      await refresh();
    },
    onError: (_, { input }) => setDraft((typed) => typed || input),
  });
  const turns = data.toReversed().slice(0, send.isPending ? send.variables.earlier : undefined);
  const underWay = send.isPending && data.length > send.variables.earlier ? data[0] : undefined;
  const end = useRef<HTMLDivElement>(null);
  useEffect(() => void end.current?.scrollIntoView({ block: "end" }), [turns.length, streamed, send.isPending]);

  function submit() {
    if (!draft.trim() || send.isPending) return;
    send.mutate({ input: draft, earlier: data.length });
    setDraft("");
  }

  const choices = [
    ["", "The active one"],
    ...(versions.data ?? []).map((each) => [`${each.version}`, `Version ${each.version}`]),
  ];
  const actions = (
    <>
      <Select label="Version" options={choices} value={version} onPick={setVersion} />
      <Link className="button" href={`/chat/${newSession()}`}>
        New chat
      </Link>
    </>
  );
  return (
    <View title="Chat" actions={actions}>
      <div className="chat" role="log" aria-label="Conversation">
        {!turns.length && !send.isPending && (
          <Empty title="Try the agent">
            These are real runs, so the agent's tools really run. Rate or correct an answer to teach it.
          </Empty>
        )}
        {turns.map((run) => (
          <Turn key={run.id} run={run} />
        ))}
        {send.isPending && (
          <>
            <div className="bubble">
              <Text>{send.variables.input}</Text>
            </div>
            <div className="card" aria-busy>
              <Text>{streamed || "…"}</Text>
              {underWay && (
                <div className="row thumbs">
                  <Steering run={underWay} />
                  <Link href={`/runs/${underWay.id}`}>Watch it</Link>
                </div>
              )}
            </div>
          </>
        )}
        <Problem error={send.error} />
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
        <Button type="submit" className="primary" disabled={send.isPending}>
          Send
        </Button>
      </form>
      <div ref={end} />
    </View>
  );
}

function Turn({ run }: { run: RunView }) {
  return (
    <>
      <div className="bubble">
        <Text>{run.input}</Text>
      </div>
      <div className="card stack">
        {run.output && <Text>{run.output}</Text>}
        {run.cut_short && (
          <p>
            <Badge of="cut short" /> The reply stopped at the limit on output tokens.
          </p>
        )}
        {run.status !== "completed" && (
          <p>
            <Badge of={run.status} /> <Message text={run.error ?? ""} />
            {run.status === "waiting" && <Link href="/inbox">It waits for you in the inbox</Link>}
          </p>
        )}
        <p className="quiet">
          {versionOf(run)} · {cost(run.usage)} · <Link href={`/runs/${run.id}`}>Details</Link>
        </p>
        {run.status === "completed" ? (
          <Thumbs runId={run.id} rating={run.rating} />
        ) : (
          <div className="row thumbs">
            <Steering run={run} />
          </div>
        )}
      </div>
    </>
  );
}
