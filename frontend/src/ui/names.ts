import type { RunView } from "../api/schema";

/** The name of the token that the server makes for whoever started it. */
const SERVER = "server";

export const versionOf = (run: RunView) => (run.imported ? "imported" : run.version ? `v${run.version}` : "on trial");

export const operatorName = (token?: string | null) => (token && token !== SERVER ? token : "the operator");

/** A run that came through the server with no user is given one, named after its token and its session. */
export function userName(user: string) {
  const [, token, session] = user.match(/^anonymous:([^:]+):(.*)/) ?? [];
  if (!token) return user.startsWith("session:") ? "anonymous" : user;
  return session?.startsWith("chat-") ? `${operatorName(token)}, in Chat` : "anonymous";
}

export const runsWith = (filters: Record<string, string | null>) =>
  `/runs?${new URLSearchParams(Object.entries(filters).filter((pair): pair is [string, string] => pair[1] !== null))}`;
