import { Link, Redirect, useLocation, useParams } from "wouter";
import { api } from "../../api/client";
import { usePages } from "../../api/queries";
import { Badge, Button, Empty, View } from "../../ui/basics";
import { points } from "../../ui/format";
import { useKeys } from "../../ui/hooks";
import { Improve } from "../../ui/Improve";
import { Text } from "../../ui/Text";
import { Held } from "../memory/Held";
import { Labelling } from "./Labelling";
import { Picks } from "./Picks";
import { Proposal } from "./Proposal";
import { Question } from "./Question";
import { Rubric } from "./Rubric";
import { type Entry, entryOf, useInbox } from "./waiting";

const RUBRIC = { href: "/inbox/rubric", text: "The rubric" };

export function Inbox() {
  const { item, mode } = useParams();
  const [, navigate] = useLocation();
  const waiting = useInbox();
  const decided = usePages(["decided"], (cursor) =>
    api.GET("/api/proposals", { params: { query: { open: false, cursor } } }),
  );
  const hasDraft = waiting.some((entry) => entry.href === RUBRIC.href);
  const groups: Record<string, Entry[]> = {
    Waiting: waiting,
    Teach: [{ href: "/inbox/labels", text: "Label some runs" }, ...(hasDraft ? [] : [RUBRIC])],
    Decided: decided.items.map(entryOf),
  };
  const chosen = `/inbox/${item}`;
  const places = Object.values(groups).flatMap((group) => group.map((entry) => entry.href));
  const first = waiting[0]?.href;
  const move = (step: number) => {
    const next = places[places.indexOf(chosen) + step];
    if (next) navigate(next);
  };
  useKeys({ j: () => move(1), k: () => move(-1) });

  return (
    <View
      title="Inbox"
      about={
        <>
          Press <kbd>j</kbd> and <kbd>k</kbd> to move. Other keys are on their buttons.
        </>
      }
      actions={<Improve />}
    >
      <div className="inbox">
        <nav aria-label="Inbox">
          {Object.entries(groups).map(
            ([title, entries]) =>
              entries.length > 0 && <Group key={title} title={title} entries={entries} chosen={chosen} />,
          )}
          {decided.query.hasNextPage && <Button onClick={() => decided.query.fetchNextPage()}>Show more</Button>}
        </nav>
        <div className="stack loose" key={`${item}/${mode}`}>
          {item ? <Item id={item} mode={mode} /> : first ? <Redirect replace to={first} /> : <AllClear />}
        </div>
      </div>
    </View>
  );
}

function Group({ title, entries, chosen }: { title: string; entries: Entry[]; chosen?: string }) {
  return (
    <>
      <h2>{title}</h2>
      {entries.map((entry) => (
        <Link key={entry.href} href={entry.href} aria-current={entry.href === chosen && "page"}>
          <Text short>{entry.text}</Text>
          {entry.status && (
            <div className="quiet">
              <Badge of={entry.status} /> {entry.gain != null && `${points(entry.gain)} points`}
            </div>
          )}
        </Link>
      ))}
    </>
  );
}

function Item({ id, mode }: { id: string; mode?: string }) {
  if (id === "labels") return <Labelling />;
  if (id === "rubric") return <Rubric />;
  if (id.startsWith("fact_")) return <Held filters={{ q: id }} />;
  if (id.startsWith("q_")) return <Question id={id} />;
  if (mode === "picks" || mode === "estimate") return <Picks id={id} estimate={mode === "estimate"} />;
  return <Proposal id={id} />;
}

function AllClear() {
  return (
    <Empty title="Nothing waits for you">
      Proposals and questions arrive here. Choose Improve to look for a gain, or{" "}
      <Link href="/inbox/labels">label some runs</Link>.
    </Empty>
  );
}
