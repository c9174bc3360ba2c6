import { type MouseEvent, useState } from "react";
import { Button } from "./basics";

/** Throws a draft away. It asks first, unless there is nothing to lose. */
export function Discard({ isEmpty, discard }: { isEmpty: boolean; discard: () => void }) {
  const [isAsking, setAsking] = useState(false);
  // The second half of a double click is no answer to the question.
  const press = (event: MouseEvent) => (isEmpty || (isAsking && event.detail < 2) ? discard() : setAsking(true));
  return (
    <Button onClick={press} onBlur={() => setAsking(false)}>
      {isAsking ? "Discard it for good" : "Discard"}
    </Button>
  );
}
