import type { Usage } from "../api/schema";

export const number = (value: number) => value.toLocaleString("en", { maximumFractionDigits: 0 });
export const percent = (share: number) => `${Math.round(share * 100)}%`;
export const counted = (count: number, noun: string) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const dollars = (usd: number) => `$${usd.toFixed(usd === 0 || usd >= 0.1 ? 2 : 4)}`;
export const seconds = (value: number) => (value < 1 ? `${number(value * 1000)} ms` : `${value.toFixed(1)} s`);
export const tokens = (usage: Usage) => usage.input_tokens + usage.output_tokens;
export const asText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));

export function points(gain: number) {
  const size = Math.abs(gain * 100);
  return `${gain < -1e-4 ? "−" : "+"}${size > 0.01 && size < 0.5 ? size.toPrecision(1) : Math.round(size)}`;
}

export const cost = (usage: Usage) =>
  [counted(usage.calls, "call"), counted(tokens(usage), "token"), usage.usd && dollars(usage.usd)]
    .filter(Boolean)
    .join(" · ");

export const moment = (time: string | number) =>
  new Date(time).toLocaleString(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

export const between = (start: string, end: string) => (Date.parse(end) - Date.parse(start)) / 1000;

export const day = (time: string | number) =>
  new Date(time).toLocaleDateString(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
