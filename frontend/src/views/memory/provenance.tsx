import { Link } from "wouter";
import type { FactView } from "../../api/schema";
import { userName } from "../../ui/names";

const User = ({ name }: { name: string }) => (
  <Link href={`/memory?${new URLSearchParams({ user: name })}`}>{userName(name)}</Link>
);

export function Audience({ fact: { user, session } }: { fact: FactView }) {
  if (user !== null) return <User name={user} />;
  return session === null ? "everyone" : session ? "one conversation" : "your own runs";
}

export function Source({ fact: { source, run_id, heard_from } }: { fact: FactView }) {
  return (
    <span>
      the {source}
      {run_id && (
        <>
          , in <Link href={`/runs/${run_id}`}>a run{heard_from && ` of ${userName(heard_from)}`}</Link>
        </>
      )}
    </span>
  );
}
