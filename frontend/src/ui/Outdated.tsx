import { Button } from "./basics";
import { Text } from "./Text";

/** What an edit would overwrite. It can arrive just before a click on Save, so it counts as seen only on its own button. */
export function Outdated({ now, onSeen }: { now: string; onSeen: () => void }) {
  return (
    <div className="notice warn stack" role="status">
      <p>This has changed since you began your edit. Yours would replace:</p>
      <Text exact>{now}</Text>
      <div className="row">
        <Button onClick={onSeen}>I have taken it into account</Button>
      </div>
    </div>
  );
}
