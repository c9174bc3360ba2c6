const ACTORS: Record<string, string> = {
  operator: "an operator",
  agent: "the agent",
  pipeline: "the automatic test",
  trial: "an A/B test",
  watch: "the monitoring of live ratings",
  cycle: "an automatic cycle",
};

/** Who did something, in words. Any other actor is a part of the optimizer. `by` is the name of an operator's token. */
export const authorOf = (actor: string, by?: string | null) =>
  actor === "operator" && by && by !== "server" ? by : (ACTORS[actor] ?? "the optimizer");
