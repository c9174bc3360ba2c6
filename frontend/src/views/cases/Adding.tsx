import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { api, type Reply, unwrap } from "../../api/client";
import { useAction } from "../../api/queries";
import type { Imported } from "../../api/schema";
import { Button, Problem } from "../../ui/basics";

import { Field, type Values } from "../../ui/forms";
import { useDraft } from "../../ui/useDraft";
import { ImportPreview } from "./ImportPreview";

type Options = { dry_run: boolean; restore: boolean };
type Props = { onDone: (imported: Imported) => void };
type Send = (values: Values, options: Options) => Reply<Imported>;

export function AddCase({ onDone }: Props) {
  const [row, setRow, discard] = useDraft("new case", { input: "", expected: "" });
  const field = (name: keyof typeof row, label: string) => (
    <Field
      label={label}
      rows={3}
      required
      value={row[name]}
      onInput={(event) => setRow({ ...row, [name]: event.currentTarget.value })}
    />
  );
  return (
    <Opener
      title="Add a case"
      verb="Add"
      send={(_, options) => api.POST("/api/cases", { body: { rows: [row], ...options } })}
      needsALook={(found) => !found.added || found.removed > 0 || found.conflicts.length > 0}
      onDone={(imported) => {
        discard();
        onDone(imported);
      }}
    >
      {field("input", "Input")}
      {field("expected", "Expected answer")}
    </Opener>
  );
}

export function ImportFile({ onDone }: Props) {
  const file = useRef<File>(undefined);
  const send: Send = (values, options) =>
    api.POST("/api/cases/file", {
      params: {
        query: {
          suffix: file.current?.name.match(/\.([a-z0-9]{1,10})$/i)?.[1],
          ...Object.fromEntries(
            ["input", "expected", "encoding", "sheet"].map((name) => [name, values(name) || undefined]),
          ),
          ...options,
        },
      },
      headers: { "Content-Type": "application/octet-stream" },
      body: "",
      bodySerializer: () => file.current,
    });
  return (
    <Opener
      className="primary"
      title="Import a file"
      verb="Preview"
      send={send}
      needsALook={() => true}
      onDone={onDone}
    >
      <Field
        label="CSV, TSV, XLSX, JSON or JSON Lines"
        type="file"
        required
        onInput={(event) => {
          file.current = (event.target as HTMLInputElement).files?.[0];
        }}
      />
      <div className="sides">
        <Field label="Input column" name="input" placeholder="Found by its header" />
        <Field label="Expected column" name="expected" placeholder="Found by its header" />
        <Field label="Encoding" name="encoding" placeholder="UTF-8" />
        <Field label="Sheet" name="sheet" placeholder="Found by its header" />
      </div>
    </Opener>
  );
}

type DialogProps = Props & {
  title: string;
  verb: string;
  send: Send;
  needsALook: (found: Imported) => boolean;
  children: ReactNode;
};

function Opener({ className, ...dialog }: DialogProps & { className?: string }) {
  const [isOpen, setOpen] = useState(false);
  return (
    <>
      <Button className={className} onClick={() => setOpen(true)}>
        {dialog.title}
      </Button>
      {isOpen && <PreviewDialog {...dialog} onClose={() => setOpen(false)} />}
    </>
  );
}

/** Asks the server what would change, and shows that before anything is stored. */
function PreviewDialog({
  title,
  verb,
  send,
  needsALook,
  onDone,
  onClose,
  children,
}: DialogProps & { onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const close = () => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), []);
  const store = useAction(
    (values: Values) => send(values, { dry_run: false, restore: !!values("restore") }),
    (imported) => {
      onDone(imported);
      close();
    },
  );
  const check = useMutation({
    mutationFn: (values: Values) => unwrap(send(values, { dry_run: true, restore: true })),
    onSuccess: (found, values) => needsALook(found) || store.mutate(values),
  });
  const found = check.data && needsALook(check.data) ? check.data : undefined;
  const isBusy = check.isPending || store.isPending;
  return (
    <dialog ref={dialog} onClose={onClose} aria-label={title} className="roomy">
      <h2>{title}</h2>
      <form
        className="stack"
        onSubmit={(event) => {
          event.preventDefault();
          const data = new FormData(event.currentTarget);
          if (!isBusy) (found ? store : check).mutate((name) => String(data.get(name) ?? ""));
        }}
      >
        <div
          className="stack"
          onInput={() => {
            check.reset();
            store.reset();
          }}
        >
          {children}
        </div>
        {found && <ImportPreview of={found} />}
        <Problem error={check.error ?? store.error} />
        <div className="row end">
          <Button onClick={close}>{store.isPending ? "Close" : "Cancel"}</Button>
          <Button type="submit" className="primary" aria-disabled={isBusy}>
            {isBusy ? "Working…" : found ? "Add" : verb}
          </Button>
        </div>
      </form>
    </dialog>
  );
}
