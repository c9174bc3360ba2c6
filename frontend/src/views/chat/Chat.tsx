import { useEffect } from "react";
import { Link, Redirect, useParams } from "wouter";
import { api } from "../../api/client";
import { usePages, useRead } from "../../api/queries";
import "../../styles/chat.css";
import { Button, View } from "../../ui/basics";
import { counted, moment } from "../../ui/format";
import { Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { useDraft } from "../../ui/useDraft";
import { Conversation } from "./Conversation";

const LAST = "asi-chat-session";
const newSession = () => `chat-${Math.random().toString(36).slice(2, 12)}`;

export function Chat() {
  const { session } = useParams();
  // The new chat keeps its id until something is sent in it, so what was typed there can be found again.
  const [unused, setUnused] = useDraft("chat/unused", "");
  useEffect(() => void (unused || setUnused(newSession())));
  useEffect(() => void (session && sessionStorage.setItem(LAST, session)), [session]);
  if (!unused) return null;
  if (!session) {
    const last = location.search ? null : sessionStorage.getItem(LAST);
    return <Redirect replace to={`/chat/${last ?? unused}${location.search}`} />;
  }
  return (
    <OpenChat
      key={session}
      session={session}
      unused={unused}
      onUse={() => session === unused && setUnused(newSession())}
    />
  );
}

function OpenChat({ session, unused, onUse }: { session: string; unused: string; onUse: () => void }) {
  const [version, setVersion] = useDraft(`chat/${session}/version`, "");
  const [linked, setLinked] = useParam("version");
  useEffect(() => {
    if (!linked) return;
    setVersion(linked);
    setLinked("");
  });
  const { data = [] } = useRead(["versions"], () => api.GET("/api/versions", { params: { query: { limit: 500 } } }));
  const numbers = new Set([...data.map((each) => `${each.version}`), ...(version ? [version] : [])]);
  const choices = [["", "The active one"], ...[...numbers].map((each) => [each, `Version ${each}`])];
  const actions = (
    <>
      <Select label="Version" options={choices} value={version} onPick={setVersion} />
      <Link className="button" href={`/chat/${unused}`}>
        New chat
      </Link>
    </>
  );
  return (
    <View title="Chat" actions={actions}>
      <div className="chats">
        <Earlier open={session} />
        <Conversation session={session} version={Number(version) || null} onSend={onUse} />
      </div>
    </View>
  );
}

function Earlier({ open }: { open: string }) {
  const { query, items } = usePages(["chats"], (cursor) => api.GET("/api/chats", { params: { query: { cursor } } }));
  if (!items.length) return null;
  return (
    <nav aria-label="Your chats">
      {items.map(({ session, opening, turns, last_at }) => (
        <Link key={session} href={`/chat/${encodeURIComponent(session)}`} aria-current={session === open && "page"}>
          <div className="line">{opening}</div>
          <small className="quiet">
            {counted(turns, "turn")} · {moment(last_at)}
          </small>
        </Link>
      ))}
      {query.hasNextPage && <Button onClick={() => query.fetchNextPage()}>Show more</Button>}
    </nav>
  );
}
