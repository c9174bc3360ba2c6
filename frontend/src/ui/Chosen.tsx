import { Button } from "./basics";
import { useParam } from "./hooks";

/** A filter that a link has set, with a way to drop it. */
export function Chosen({ param, children }: { param: string; children: (value: string) => string }) {
  const [value, set] = useParam(param);
  if (!value) return null;
  return (
    <Button className="chosen" aria-label={`Drop the filter: ${children(value)}`} onClick={() => set("")}>
      <span className="line">{children(value)}</span> ✕
    </Button>
  );
}
