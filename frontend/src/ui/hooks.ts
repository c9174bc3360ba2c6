import { useEffect } from "react";
import { useSearchParams } from "wouter";

/** A filter that lives in the URL, so that a view can be shared as it is. */
export function useParam(name: string) {
  const [params, setParams] = useSearchParams();
  const set = (value: string) =>
    setParams(
      (old) => {
        if (value) old.set(name, value);
        else old.delete(name);
        return old;
      },
      { replace: true },
    );
  return [params.get(name) ?? "", set] as const;
}

/** Single keys, which do nothing while the person is typing or a dialog is open. A key that is held acts once. */
export function useKeys(actions: Record<string, (() => void) | undefined>) {
  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      const isTyping = (event.target as HTMLElement).matches("input, textarea, select");
      const isBusy = isTyping || event.metaKey || event.ctrlKey || event.altKey || document.querySelector("dialog");
      const action = isBusy ? undefined : actions[event.key];
      if (!action) return;
      event.preventDefault();
      if (!event.repeat) action();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  });
}
