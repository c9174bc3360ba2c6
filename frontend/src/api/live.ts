import { useEffect, useState } from "react";
import { api, serverEvents } from "./client";
import { refresh } from "./queries";

const RETRY_MS = 1000;
const SILENCE_MS = 15_000;
const sleep = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms));

let isStale = false;
let isRefreshing = false;

/** At once when things are quiet. Under heavy traffic, the page takes a third of the server's time at most. */
async function refreshSoon() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isStale) {
    isStale = false;
    const started = performance.now();
    await refresh();
    await sleep(2 * (performance.now() - started));
  }
  isRefreshing = false;
}

async function follow(stop: AbortSignal, setConnected: (connected: boolean) => void) {
  let last: number | undefined;
  while (!stop.aborted) {
    const silence = new AbortController();
    let timer = setTimeout(() => silence.abort(), SILENCE_MS);
    try {
      const signal = AbortSignal.any([stop, silence.signal]);
      const params = { header: { "last-event-id": last } };
      for await (const event of serverEvents(api.GET("/api/events", { params, signal, parseAs: "stream" }))) {
        clearTimeout(timer);
        timer = setTimeout(() => silence.abort(), SILENCE_MS);
        last = event.id ? Number(event.id) : last;
        setConnected(true);
        if (event.event !== "ping") void refreshSoon();
      }
    } catch {
      void refreshSoon(); // If the token was revoked, that shows.
    }
    clearTimeout(timer);
    if (!stop.aborted) setConnected(false);
    await sleep(RETRY_MS);
  }
}

/** Keeps the page up to date, and says whether it can. A hidden tab lets go, as a browser allows a host six streams. */
export function useLive() {
  const [isConnected, setConnected] = useState(true);
  useEffect(() => {
    let stop = new AbortController();
    const restart = () => {
      stop.abort();
      stop = new AbortController();
      if (!document.hidden) void follow(stop.signal, setConnected);
    };
    restart();
    document.addEventListener("visibilitychange", restart);
    return () => {
      stop.abort();
      document.removeEventListener("visibilitychange", restart);
    };
  }, []);
  return isConnected;
}
