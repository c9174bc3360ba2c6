import { useRef } from "react";
import { api } from "../../api/client";
import type { ImportedRuns } from "../../api/schema";
import { Message } from "../../ui/basics";
import { counted, number } from "../../ui/format";
import { Ask, Field, type Values } from "../../ui/forms";

/** The server's limit. It would refuse in mid-upload, which a browser reports as a lost connection. */
const MOST_MEGABYTES = 20;

export function ImportLog({ className, onDone }: { className?: string; onDone: (done: ImportedRuns) => void }) {
  const file = useRef<File>(undefined);
  const send = (values: Values) =>
    api.POST("/api/runs/file", {
      params: {
        query: {
          suffix: file.current?.name.match(/\.([a-z0-9]{1,10})$/i)?.[1],
          columns: values("columns")
            .split("\n")
            .filter((line) => line.trim()),
          reviewed: !!values("reviewed"),
          ...Object.fromEntries(["scale", "encoding", "sheet"].map((name) => [name, values(name) || undefined])),
        },
      },
      headers: { "Content-Type": "application/octet-stream" },
      body: "",
      bodySerializer: () => file.current,
    });

  function choose(input: HTMLInputElement) {
    file.current = input.files?.[0];
    const isTooLarge = (file.current?.size ?? 0) > MOST_MEGABYTES * 1e6;
    input.setCustomValidity(isTooLarge ? `A file may have ${MOST_MEGABYTES} MB at most. Import it in parts.` : "");
  }

  return (
    <Ask className={className} label="Import a log" title="Import a log" verb="Import" act={send} onDone={onDone}>
      <p className="quiet">
        Chats or requests as JSON Lines, JSON, CSV or XLSX, OTLP's JSON, or an export from Langfuse or LangSmith. If any
        row is bad, nothing is imported.
      </p>
      <Field label="File" type="file" required onChange={(event) => choose(event.target as HTMLInputElement)} />
      <details>
        <summary>Say how to read it</summary>
        <div className="stack">
          <Field label="Columns, one on each line" name="columns" rows={2} placeholder="output=reply" />
          <div className="row">
            <Field label="Scale" name="scale" placeholder="1-5" />
            <Field label="Encoding" name="encoding" placeholder="utf-8" />
            <Field label="Sheet" name="sheet" />
          </div>
          <label>
            <input type="checkbox" name="reviewed" /> Reviewed: I have read its feedback, and trust it as my own
          </label>
        </div>
      </details>
    </Ask>
  );
}

export function Imported({ done }: { done: ImportedRuns }) {
  return (
    <div className={done.added ? "notice good" : "notice"} role="status">
      <p>
        Added {counted(done.added, "run")} from {counted(done.conversations, "conversation")}, and{" "}
        {counted(done.feedback, "piece")} of feedback.{" "}
        {done.duplicates > 0 && `Already there: ${number(done.duplicates)}.`}
      </p>
      {done.notes.map((note) => (
        <p key={note}>
          <Message text={note} />
        </p>
      ))}
    </div>
  );
}
