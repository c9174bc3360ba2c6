import { useMutation } from "@tanstack/react-query";
import { useEffect, useState } from "react";
import { api, Refusal, serverEvents } from "../../api/client";
import { refresh } from "../../api/queries";
import type { Problem, RatedRun } from "../../api/schema";
import { useDraft } from "../../ui/useDraft";

type Outgoing = {
  input: string;
  version: number | null;
  /** Sending it again under this key cannot run it twice. */
  key: string;
  /** The run that was the latest turn when it was sent. */
  after: string | null;
};

/**
 * Sends a chat's messages. One stays in the browser's storage until the conversation shows its run, since a request
 * that breaks off may or may not have been stored. `turns` has the newest first.
 */
export function useOutbox(session: string, turns: RatedRun[], putBack: (input: string) => void) {
  const [outgoing, setOutgoing, discard] = useDraft<Outgoing | null>(`chat/${session}/outgoing`, null);
  const [streamed, setStreamed] = useState("");
  const request = useMutation({
    async mutationFn({ input, version, key }: Outgoing) {
      setStreamed("");
      const options = { body: { input, session, version }, params: { header: { "idempotency-key": key } } };
      for await (const { event, data } of serverEvents(
        api.POST("/api/runs/stream", { ...options, parseAs: "stream" }),
      )) {
        if (event === "error") throw new Error((JSON.parse(data) as Problem).error);
        const delta = event === "delta" && (JSON.parse(data) as { text: string; restart: boolean });
        if (delta) setStreamed((text) => (delta.restart ? "" : text) + delta.text);
      }
    },
    onSettled: () => refresh(),
  });

  const seen = turns.findIndex((turn) => turn.id === outgoing?.after);
  const stored = turns.slice(0, seen < 0 ? undefined : seen).find((turn) => turn.input === outgoing?.input);
  useEffect(() => {
    if (!stored || request.isPending) return;
    discard();
    request.reset();
  });

  function takeBack() {
    if (outgoing) putBack(outgoing.input);
    discard();
  }

  function send(input: string, version: number | null) {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const message = { input, version, key, after: turns[0]?.id ?? null };
    setOutgoing(message);
    request.mutate(message);
  }

  return {
    /** The message that has no stored run to show yet. */
    unconfirmed: stored ? null : outgoing,
    /** The stored run whose answer is arriving. */
    streaming: request.isPending ? stored?.id : undefined,
    streamed,
    isSending: request.isPending,
    error: request.error,
    wasRefused: request.error instanceof Refusal && request.error.status < 500,
    send,
    sendAgain: () => outgoing && request.mutate(outgoing),
    takeBack,
  };
}
