import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { useEffect, useRef, useState } from "react";
import { api, unwrap } from "../../../api/client";
import { queryClient } from "../../../api/queries";
import type { WorkflowCheck } from "../../../api/schema";
import { useDraft } from "../../../ui/useDraft";
import { savedName } from "./links";
import type { Draft } from "./steps";

const TYPING_PAUSE_MS = 250;
const MOST_UNDONE = 100;

type Kept = { draft: Draft; why?: string /** The text that was last proposed. */; proposed?: string };
type History = { past: Draft[]; future: Draft[]; typingIn?: string };
export type Edit = NonNullable<WorkflowCheck["edit"]>;
export type WorkflowDraft = ReturnType<typeof useWorkflowDraft>;

/** By graph id. */
export const useKeptDrafts = () => useDraft<Record<string, Kept>>("workflows", {});

/** The browser holds the draft. The server rearranges it, draws it and says what is wrong with it. */
export function useWorkflowDraft(id: string) {
  const name = savedName(id);
  const [all, , , update] = useKeptDrafts();
  const kept = all[id];
  const [history, setHistory] = useState<History>({ past: [], future: [] });
  const keyOf = (draft?: Draft) => ["workflow draft", id, draft];
  const check = useQuery({
    queryKey: keyOf(kept?.draft),
    placeholderData: keepPreviousData,
    gcTime: 1000,
    async queryFn({ queryKey, signal }) {
      if (kept && !queryClient.getQueryData(queryKey)) await new Promise((go) => setTimeout(go, TYPING_PAUSE_MS));
      return unwrap(api.POST("/api/canvas/draft", { body: { name, draft: kept?.draft }, signal }));
    },
  });
  /** What the server says of the draft as it stands, and not as it stood a keystroke ago. */
  const current = check.isPlaceholderData ? undefined : check.data;
  const draft = kept?.draft ?? current?.draft;
  // The last drawing stays while the server cannot be reached, so that the form does too.
  const latest = useRef({ draft, shown: check.data });
  latest.current = { draft, shown: check.data ?? latest.current.shown };

  function keep(changes: Partial<Kept>) {
    const { draft } = latest.current;
    if (draft) update((all) => ({ ...all, [id]: { draft, ...all[id], ...changes } }));
  }

  function discard() {
    update(({ [id]: _, ...others }) => others);
    setHistory({ past: [], future: [] });
  }

  /** Changes in a row with the same `typingIn` are undone together. */
  function change(next: Draft, typingIn?: string) {
    const before = latest.current.draft;
    setHistory((old) => {
      const goesOn = !before || (typingIn && typingIn === old.typingIn);
      return { past: goesOn ? old.past : [...old.past, before].slice(-MOST_UNDONE), future: [], typingIn };
    });
    keep({ draft: next });
  }

  async function rearrange(edit: Edit, prepare = (draft: Draft) => draft) {
    for (;;) {
      const sent = latest.current.draft;
      const reply = await api.POST("/api/canvas/draft", { body: { name, draft: sent && prepare(sent), edit } });
      if (reply.data && JSON.stringify(sent) !== JSON.stringify(latest.current.draft)) continue; // It was typed in meanwhile.
      if (reply.data) {
        queryClient.setQueryData(keyOf(reply.data.draft), reply.data);
        change(reply.data.draft);
      }
      return reply;
    }
  }

  function travel(from: "past" | "future", to: "past" | "future") {
    const target = history[from].at(-1);
    if (!target || !draft) return undefined;
    return () => {
      setHistory({ past: [], future: [], [from]: history[from].slice(0, -1), [to]: [...history[to], draft] });
      keep({ draft: target });
    };
  }

  useEffect(() => {
    if (!kept || !current) return;
    if (current.is_active && kept.proposed) discard();
    else if (current.draft.base !== kept.draft.base) keep({ draft: current.draft });
  });

  const [undo, redo] = [travel("past", "future"), travel("future", "past")];
  const { shown } = latest.current;
  return { name, draft, kept, shown, current, error: check.error, keep, discard, change, rearrange, undo, redo };
}
