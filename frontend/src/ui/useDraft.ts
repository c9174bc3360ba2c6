import { useMemo, useSyncExternalStore } from "react";
import { useIdentity } from "../api/queries";

const listeners = new Set<() => void>();
/** What the browser's storage had no room for. It lasts until the tab closes, which then asks first. */
const unsaved = new Map<string, string>();

const read = (name: string) => unsaved.get(name) ?? localStorage.getItem(name);

function write(name: string, text: string | null) {
  unsaved.delete(name);
  try {
    if (text === null) localStorage.removeItem(name);
    else localStorage.setItem(name, text);
  } catch {
    if (text !== null) unsaved.set(name, text);
  }
  notify();
}

function notify() {
  for (const listener of listeners) listener();
}

function subscribe(listener: () => void) {
  listeners.add(listener);
  return () => void listeners.delete(listener);
}

addEventListener("storage", notify);
addEventListener("beforeunload", (event) => {
  if (unsaved.size) event.preventDefault();
});

/**
 * Like `useState`, for what a person has typed and not sent. The value is anything that JSON can hold. The browser
 * keeps it for this agent, through reloads and in every tab, until it is discarded. Until it is set, it is `initial`.
 * `update` starts from what is kept at that moment, so a slow reply cannot overwrite what was typed while it came.
 */
export function useDraft<Value>(key: string, initial: Value) {
  const name = `asi-draft/${useIdentity().data?.agent_id}/${key}`;
  const text = useSyncExternalStore(subscribe, () => read(name));
  const kept = useMemo(() => (text === null ? undefined : (JSON.parse(text) as Value)), [text]);
  const set = (value: Value) => write(name, JSON.stringify(value));
  const discard = () => write(name, null);
  const update = (change: (now: Value) => Value) => {
    const now = read(name);
    set(change(now === null ? initial : (JSON.parse(now) as Value)));
  };
  return [kept === undefined ? initial : kept, set, discard, update] as const;
}
