import { useQuery } from "@tanstack/react-query";
import { useEffect } from "react";
import { api, unwrap } from "../../api/client";
import { useJobs } from "../../ui/JobStatus";
import { useDraft } from "../../ui/useDraft";
import type { Prompt } from "./prompts";

export type Draft = {
  text: string;
  why: string;
  /** The prompt as it was when the edit began. */
  base: { version: number; text: string };
  /** What was last proposed. */
  sent?: { text: string; at: number; job: string; proposal?: string };
};

export const useStoredDraft = (prompt: Prompt) => useDraft<Draft | null>(`prompt/${prompt.part}`, null);

/** A prompt's draft, and what became of it. It is dropped only once the active version holds it. */
export function usePromptDraft(prompt: Prompt, version: number, onActive: () => void) {
  const [draft, setDraft, discard, update] = useStoredDraft(prompt);
  const noteSent = (sent: Draft["sent"]) => update((now) => now && { ...now, sent });
  const sent = draft?.sent;
  const jobs = useJobs();
  const job = jobs.data?.find((each) => each.id === sent?.job);
  const filed = job?.result && "proposal_id" in job.result ? job.result.proposal_id : null;
  const { data: proposal } = useQuery({
    queryKey: ["proposal", sent?.proposal],
    enabled: !!sent?.proposal,
    queryFn: () =>
      unwrap(api.GET("/api/proposals/{proposal_id}", { params: { path: { proposal_id: sent?.proposal ?? "" } } })),
  });
  const isAsSent = !!sent && sent.text === draft.text;
  // The proposal may be known to be approved before the version that it became has loaded.
  const isInVersion = !!proposal?.candidate && proposal.candidate <= version && !proposal.undone_by;
  const isActive =
    !!draft &&
    prompt.text !== draft.base.text &&
    (prompt.text.trim() === draft.text.trim() || (isAsSent && isInVersion));

  useEffect(() => {
    if (isActive) {
      discard();
      onActive();
    } else if (sent && filed && !sent.proposal) {
      noteSent({ ...sent, proposal: filed }); // Only the latest jobs are kept.
    }
  });

  const isLoading = jobs.dataUpdatedAt < (sent?.at ?? 0) || (!!filed && !proposal);
  const isOpen =
    isLoading || job?.status === "running" || proposal?.status === "review" || proposal?.status === "pending";
  return { draft, setDraft, noteSent, discard, job, proposal, isProposed: isAsSent && isOpen };
}

export type PromptDraft = ReturnType<typeof usePromptDraft>;
