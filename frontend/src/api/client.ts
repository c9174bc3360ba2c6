import { type EventSourceMessage, EventSourceParserStream } from "eventsource-parser/stream";
import createClient from "openapi-fetch";
import type { Problem, paths } from "./schema";
import { getToken } from "./token";

export const api = createClient<paths>();

export class Refusal extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly code?: string,
  ) {
    super(message);
  }
}

api.use({
  onRequest({ request }) {
    request.headers.set("Authorization", `Bearer ${(getToken() ?? "").replace(/[^ -~]/g, "?")}`);
  },
  onError: () => new Error("The server cannot be reached. Is `asi serve` still running?"),
});

export type Reply<Data> = Promise<{ data?: Data; error?: Problem; response: Response }>;

export async function unwrap<Data>(reply: Reply<Data>): Promise<Data> {
  const { data, error, response } = await reply;
  if (!response.ok)
    throw new Refusal(error?.error ?? `The server replied ${response.status}.`, response.status, error?.code);
  return data as Data;
}

export async function* serverEvents(reply: Reply<ReadableStream | null>): AsyncGenerator<EventSourceMessage> {
  const body = await unwrap(reply);
  const reader = body?.pipeThrough(new TextDecoderStream()).pipeThrough(new EventSourceParserStream()).getReader();
  for (let next = await reader?.read(); next && !next.done; next = await reader?.read()) yield next.value;
}
