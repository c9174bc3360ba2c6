import { api } from "../../api/client";
import { useIdentity } from "../../api/queries";
import { Ask } from "../../ui/forms";
import { useReason } from "./useReason";
import { VersionDiff } from "./VersionDiff";

export function RollBack({ to, label }: { to: number; label: string }) {
  const seen_version = useIdentity().data?.version;
  const reason = useReason(`roll back to ${to}`);
  return (
    <Ask
      label={label}
      title={`Make version ${to} active?`}
      verb="Make it active"
      onDone={reason.discard}
      act={(values) => api.POST("/api/rollback", { body: { version: to, seen_version, reason: values("reason") } })}
    >
      <p className="quiet">
        It replaces version {seen_version} from the next run, in the prompt files too. Memory stays as it is, and you
        can come back at any time.
      </p>
      {reason.field}
      {seen_version && (
        <details>
          <summary>What would change</summary>
          <VersionDiff from={seen_version} to={to} />
        </details>
      )}
    </Ask>
  );
}
