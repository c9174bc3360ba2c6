import { api } from "../../api/client";
import { useRead, useWaiting } from "../../api/queries";
import type { ProposalView } from "../../api/schema";

const MOST_HELD = 20;

export type Entry = { href: string; text: string; status?: string; gain?: number | null };

export const entryOf = ({ id, rationale, status, gain, is_undone }: ProposalView) => ({
  href: `/inbox/${id}`,
  text: rationale,
  status: is_undone ? "rolled back" : status,
  gain,
});

export const useRubric = () => useRead(["rubric"], () => api.GET("/api/rubric/editable"));

/** All that waits for a person. The menu's count, the Overview and the Inbox show this one list. */
export function useInbox() {
  const { proposals, questions } = useWaiting();
  const rubric = useRubric().data;
  const held = useRead(["some held"], () => api.GET("/api/memory/held", { params: { query: { limit: MOST_HELD } } }));
  return [
    ...questions.map((each) => ({ href: `/inbox/${each.id}`, text: each.question, status: "waiting", gain: null })),
    ...proposals.map(entryOf),
    ...(held.data ?? []).map((each) => ({
      href: `/inbox/${each.id}`,
      text: `A fact to review: ${each.value}`,
      status: "held",
      gain: null,
    })),
    ...(rubric?.text && !rubric.confirmed
      ? [{ href: "/inbox/rubric", text: "Confirm the rubric", status: "review", gain: null }]
      : []),
  ];
}
