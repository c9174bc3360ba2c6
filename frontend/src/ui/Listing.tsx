import type { ReactNode } from "react";
import { useSearch } from "wouter";
import type { Pages } from "../api/queries";
import { Button, Empty, Problem, Table } from "./basics";
import { Field } from "./forms";
import { useParam } from "./hooks";

export function Filters({ children }: { children?: ReactNode }) {
  const [text, setText] = useParam("q");
  return (
    <search className="filters">
      <Field
        label="Search"
        type="search"
        maxLength={500}
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
      />
      {children}
    </search>
  );
}

type Props<Item> = { pages: Pages<Item>; heads: string[]; empty: ReactNode; children: (item: Item) => ReactNode };

export function Listing<Item>({ pages: { query, items }, heads, empty, children }: Props<Item>) {
  const isFiltered = useSearch() !== "";
  if (!query.data) return query.error ? <Problem error={query.error} /> : <p className="quiet loading">Loading…</p>;
  if (!items.length && query.hasNextPage) return <p className="quiet">Searching…</p>;
  if (!items.length)
    return isFiltered ? <Empty title="Nothing matches">Try other words, or fewer filters.</Empty> : empty;
  return (
    <>
      <Table heads={heads}>{items.map(children)}</Table>
      {query.hasNextPage && (
        <Button className="more" disabled={query.isFetchingNextPage} onClick={() => query.fetchNextPage()}>
          Show more
        </Button>
      )}
    </>
  );
}
