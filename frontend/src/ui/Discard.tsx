import { useState } from "react";
import { Button } from "./basics";

/** Throws a draft away. It asks first, unless there is nothing to lose. */
export function Discard({ isEmpty, discard }: { isEmpty: boolean; discard: () => void }) {
  const [isAsking, setAsking] = useState(false);
  const press = () => (isEmpty || isAsking ? discard() : setAsking(true));
  return (
    <Button onClick={press} onBlur={() => setAsking(false)}>
      {isAsking ? "Discard it for good" : "Discard"}
    </Button>
  );
}
