import type { UseQueryResult } from "@tanstack/react-query";
import { type ComponentProps, type ReactNode, useEffect } from "react";

const TONES = {
  good: ["approved", "completed", "done", "pass", "proven", "added", "better", "ran", "active"],
  bad: ["rejected", "failed", "fail", "removed", "worse", "denied", "refused", "outage"],
  warn: ["review", "waiting", "paused", "pending", "unproven", "changed", "held", "blocked", "cut short"],
  busy: ["running", "queued", "ready"],
};

export const toneOf = (word: string) => Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] ?? "plain";

export function Badge({ of, children }: { of: string; children?: ReactNode }) {
  return <span className={`badge ${toneOf(of)}`}>{children ?? of}</span>;
}

/** The product's own messages name commands in backticks. Nothing else in them is markup. */
export function Message({ text }: { text: string }) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));
}

export function Problem({ error }: { error: Error | null }) {
  return (
    error && (
      <p className="notice bad" role="alert">
        <Message text={error.message} />
      </p>
    )
  );
}

export function Loaded<Data>({
  query,
  children,
}: {
  query: UseQueryResult<Data>;
  children: (data: Data) => ReactNode;
}) {
  if (query.data !== undefined) return children(query.data);
  return query.error ? <Problem error={query.error} /> : <p className="quiet loading">Loading…</p>;
}

export function View({
  title,
  about,
  actions,
  children,
}: {
  title: string;
  about?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}) {
  useEffect(() => {
    document.title = `${title} · asi`;
  }, [title]);
  return (
    <>
      <header className="view-header">
        <div>
          <h1>{title}</h1>
          {about && <p className="quiet">{about}</p>}
        </div>
        <div className="row">{actions}</div>
      </header>
      {children}
    </>
  );
}

export function Card({ title, children }: { title?: ReactNode; children: ReactNode }) {
  return (
    <section className="card">
      {title && <h2>{title}</h2>}
      {children}
    </section>
  );
}

export function Empty({ title, children }: { title: string; children: ReactNode }) {
  return (
    <div className="empty">
      <h2>{title}</h2>
      <p className="quiet">{children}</p>
    </div>
  );
}

type ButtonProps = ComponentProps<"button"> & { shortcut?: string; repeats?: boolean };

/** Unless it `repeats`, it ignores a double click's second half, which may land on whatever the first brought up. */
export function Button({ shortcut, repeats, onClick, children, ...props }: ButtonProps) {
  return (
    <button
      type="button"
      aria-keyshortcuts={shortcut}
      onClick={(event) => (event.detail > 1 && !repeats ? event.preventDefault() : onClick?.(event))}
      {...props}
    >
      {children}
      {shortcut && <kbd aria-hidden>{shortcut}</kbd>}
    </button>
  );
}

export function Table({ heads, children }: { heads: string[]; children: ReactNode }) {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it
    <div className="table" tabIndex={0}>
      <table>
        <thead>
          <tr>
            {heads.map((head) => (
              <th key={head}>{head === "Actions" ? <span className="unseen">{head}</span> : head}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}
