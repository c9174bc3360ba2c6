import { useSyncExternalStore } from "react";

const KEY = "asi-token";
const listeners = new Set<() => void>();

export const getToken = () => localStorage.getItem(KEY);

export function setToken(token: string | null) {
  if (token) localStorage.setItem(KEY, token);
  else localStorage.removeItem(KEY);
  for (const listener of listeners) listener();
}

export function useToken() {
  return useSyncExternalStore(subscribe, getToken);
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

function takeFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  setToken(token);
}

takeFromLink();
addEventListener("hashchange", takeFromLink);
