import type { ReactNode } from "react";
import type { Trajectory, Usage } from "../../api/schema";
import { dollars, number, tokens } from "../format";

export type Entry = Trajectory["entries"][number];
export type Note = { type: "note"; step: string; at: string; title: string; body?: ReactNode };

export type Row = {
  key: string;
  /** None for the run as a whole. */
  subject?: Entry | Note;
  title: string;
  depth: number;
  start: number;
  end?: number;
  cost?: string;
  fault?: string;
};

const PURPOSES = { answer: "Model", summary: "Summary of earlier turns", sample: "Sample for confidence" };

export function titleOf(entry: Entry) {
  if (entry.type === "step") return `Step ${entry.step}${entry.attempt > 1 ? `, attempt ${entry.attempt}` : ""}`;
  if (entry.type === "model_call") return `${PURPOSES[entry.purpose]} ${entry.model.replace(/^[^:]*:/, "")}`;
  return entry.type === "tool_use" ? `Tool ${entry.call.name}` : "Command";
}

/** What went wrong with it, in a word or two. */
export function faultOf(entry: Entry) {
  if (entry.type === "command_run") return entry.status === 0 ? undefined : "failed";
  if (entry.type === "tool_use")
    return { refused: "error", denied: "denied", outage: "outage" }[entry.outcome as string];
  if (entry.error) return "failed";
  return entry.type === "model_call" ? { length: "cut short", blocked: "blocked" }[entry.finish as string] : undefined;
}

export function usageOf(entries: Entry[]): Usage {
  const used = entries.flatMap((entry) => (entry.type === "model_call" ? [entry.usage] : []));
  const sum = (name: keyof Usage) => used.reduce((total, usage) => total + (usage[name] ?? 0), 0);
  const usd = used.some((usage) => usage.usd === null) ? null : sum("usd");
  return { calls: sum("calls"), input_tokens: sum("input_tokens"), output_tokens: sum("output_tokens"), usd };
}

function costOf(entries: Entry[]) {
  const usage = usageOf(entries);
  return usage.usd ? dollars(usage.usd) : tokens(usage) ? `${number(tokens(usage))} tokens` : undefined;
}

/** The whole run, then each step with what happened in it. Steps that ran side by side are kept apart. */
export function outlineOf({ entries, error }: Trajectory, notes: Note[]): [Row, ...Row[]] {
  const rows: Row[] = [
    ...entries.map((subject, at) => ({
      key: `entry-${at}`,
      subject,
      title: titleOf(subject),
      depth: 0,
      start: Date.parse(subject.started_at),
      end: subject.ended_at ? Date.parse(subject.ended_at) : undefined,
      cost: costOf([subject]),
      fault: faultOf(subject),
    })),
    ...notes.map((subject, at) => ({
      key: `note-${at}`,
      subject,
      title: subject.title,
      depth: 0,
      start: Date.parse(subject.at),
    })),
  ].sort((one, other) => one.start - other.start);
  const start = rows[0]?.start ?? 0;
  const end = rows.reduce((latest, row) => Math.max(latest, row.end ?? row.start), start);
  const fault = error ? "failed" : undefined;
  return [{ key: "whole", title: "Whole run", depth: 0, start, end, cost: costOf(entries), fault }, ...nested(rows)];
}

function nested(rows: Row[]): Row[] {
  const attempts = new Map<string, Row>();
  const inside = Map.groupBy(rows, (row) => {
    const path = row.subject?.step ?? "";
    if (row.subject?.type !== "step") return attempts.get(path);
    attempts.set(path, row);
    return path.includes("/") ? attempts.get(path.replace(/(\[\d+\])?\/[^/]*$/, "")) : undefined;
  });
  const under = (parent: Row | undefined, depth: number): Row[] =>
    (inside.get(parent) ?? []).flatMap((row) => [{ ...row, depth }, ...under(row, depth + 1)]);
  return under(undefined, 0);
}
