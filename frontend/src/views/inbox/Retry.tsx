import type { UseQueryResult } from "@tanstack/react-query";
import { Button, Problem } from "../../ui/basics";

/** Why what was asked for did not come, and a way to ask again. */
export function Retry({ query }: { query: UseQueryResult }) {
  return (
    <>
      <Problem error={query.error} />
      <div className="row">
        <Button className="primary" onClick={() => query.refetch()}>
          Try again
        </Button>
      </div>
    </>
  );
}
