import { Link, Redirect, useLocation, useParams } from "wouter";
import { api } from "../../api/client";
import { usePages, useRead, useWaiting } from "../../api/queries";
import { Badge, Button, Empty, Text, View } from "../../ui/basics";
import { points } from "../../ui/format";
import { useKeys } from "../../ui/hooks";
import { Improve } from "../../ui/Jobs";
import { Labelling, Rubric } from "./Labelling";
import { Picks } from "./Picks";
import { Proposal } from "./Proposal";
import { Question } from "./Question";

type Entry = { id: string; text: string; status?: string; gain?: number | null };

export function Inbox() {
  const { item, mode } = useParams();
  const [, navigate] = useLocation();
  const { proposals, questions } = useWaiting();
  const rubric = useRead(["rubric"], () => api.GET("/api/rubric")).data;
  const decided = usePages(["decided"], (cursor) =>
    api.GET("/api/proposals", { params: { query: { open: false, cursor } } }),
  );
  const asEntry = (each: (typeof proposals)[number]) => ({ ...each, text: each.rationale });
  const waiting: Entry[] = [
    ...questions.map((each) => ({ id: each.id, text: each.question, status: "waiting" })),
    ...proposals.map(asEntry),
    ...(rubric?.text && !rubric.confirmed ? [{ id: "rubric", text: "Confirm the rubric", status: "review" }] : []),
  ];
  const groups: Record<string, Entry[]> = {
    Waiting: waiting,
    Teach: [{ id: "labels", text: "Label some runs" }],
    Decided: decided.items.map(asEntry),
  };
  const ids = Object.values(groups).flatMap((group) => group.map((entry) => entry.id));
  const move = (step: number) => {
    const next = ids[ids.indexOf(item ?? "") + step];
    if (next) navigate(`/inbox/${next}`);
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
              entries.length > 0 && <Group key={title} title={title} entries={entries} chosen={item} />,
          )}
          {decided.query.hasNextPage && <Button onClick={() => decided.query.fetchNextPage()}>Show more</Button>}
        </nav>
        <div className="stack loose" key={item}>
          {item ? (
            <Item id={item} mode={mode} />
          ) : waiting[0] ? (
            <Redirect replace to={`/inbox/${waiting[0].id}`} />
          ) : (
            <AllClear />
          )}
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
        <Link key={entry.id} href={`/inbox/${entry.id}`} aria-current={entry.id === chosen && "page"}>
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
  if (id.startsWith("q_")) return <Question id={id} />;
  return mode === "picks" ? <Picks id={id} /> : <Proposal id={id} />;
}

function AllClear() {
  return (
    <Empty title="Nothing waits for you">
      Proposals and questions arrive here. Choose Improve to look for a gain, or{" "}
      <Link href="/inbox/labels">label some runs</Link>.
    </Empty>
  );
}
