import type { UseMutationResult } from "@tanstack/react-query";
import { type ComponentProps, type ReactNode, useEffect, useId, useRef, useState } from "react";
import type { Reply } from "../api/client";
import { useAction } from "../api/queries";
import { Button, Problem } from "./basics";
import { useKeys } from "./hooks";

/** A form's text by field name. A field that was left empty is "". */
export type Values = (name: string) => string;

export function Field({
  label,
  rows,
  ...props
}: { label: string; rows?: number } & ComponentProps<"input"> & ComponentProps<"textarea">) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      {rows ? <textarea id={id} rows={rows} {...props} /> : <input id={id} autoComplete="off" {...props} />}
    </div>
  );
}

type SelectProps = { label: string; options: Record<string, string> | string[][]; onPick?: (value: string) => void };

export function Select({ label, options, onPick, ...props }: SelectProps & ComponentProps<"select">) {
  const id = useId();
  return (
    <div className="field">
      <label htmlFor={id}>{label}</label>
      <select id={id} onChange={(event) => onPick?.(event.target.value)} {...props}>
        {(Array.isArray(options) ? options : Object.entries(options)).map(([value, text]) => (
          <option key={value} value={value}>
            {text}
          </option>
        ))}
      </select>
    </div>
  );
}

export function Form({
  action,
  className = "stack",
  children,
}: {
  action: UseMutationResult<unknown, Error, Values>;
  className?: string;
  children: ReactNode;
}) {
  return (
    <form
      className={className}
      onSubmit={(event) => {
        event.preventDefault();
        const form = event.currentTarget;
        const data = new FormData(form, (event.nativeEvent as SubmitEvent).submitter);
        if (!action.isPending) action.mutate((name) => String(data.get(name) ?? ""), { onSuccess: () => form.reset() });
      }}
    >
      {children}
      <Problem error={action.error} />
    </form>
  );
}

type AskProps<Data> = {
  title: string;
  /** The text of the button that confirms. */
  verb: string;
  act: (values: Values) => Reply<Data>;
  onDone?: (data: Data) => void;
  children?: ReactNode;
};

export function Dialog<Data>({
  title,
  verb,
  act,
  onDone,
  onClose,
  children,
}: AskProps<Data> & { onClose: () => void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  // What the person confirms is what they saw when it opened, whatever has changed since.
  const [actAsSeen] = useState(() => act);
  const action = useAction(actAsSeen, (data) => {
    onDone?.(data);
    dialog.current?.close();
  });
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} onClose={onClose} aria-label={title}>
      <h2>{title}</h2>
      <Form action={action}>
        {children}
        <div className="row end">
          <Button onClick={() => dialog.current?.close()}>{action.isPending ? "Close" : "Cancel"}</Button>
          <Button type="submit" className="primary" disabled={action.isPending}>
            {action.isPending ? "Working…" : verb}
          </Button>
        </div>
      </Form>
    </dialog>
  );
}

/** A button that asks before it acts. */
export function Ask<Data>({
  label,
  className,
  shortcut,
  ...dialog
}: AskProps<Data> & { label?: string; className?: string; shortcut?: string }) {
  const [isOpen, setOpen] = useState(false);
  useKeys(shortcut ? { [shortcut]: () => setOpen(true) } : {});
  return (
    <>
      <Button className={className} shortcut={shortcut} onClick={() => setOpen(true)}>
        {label ?? dialog.verb}
      </Button>
      {isOpen && <Dialog {...dialog} onClose={() => setOpen(false)} />}
    </>
  );
}

/** A button that acts at once. */
export function Act<Data>({
  act,
  onDone,
  ...props
}: Pick<AskProps<Data>, "onDone"> & { act: () => Reply<Data> } & ComponentProps<typeof Button>) {
  const action = useAction(act, onDone);
  useKeys(props.shortcut && !action.isPending ? { [props.shortcut]: () => action.mutate() } : {});
  return (
    <>
      <Button onClick={() => action.mutate()} {...props} disabled={props.disabled || action.isPending} />
      <Problem error={action.error} />
    </>
  );
}
