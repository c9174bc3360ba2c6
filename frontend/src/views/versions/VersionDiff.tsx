import { api } from "../../api/client";
import { useRead } from "../../api/queries";
import { Loaded } from "../../ui/basics";
import { Diff } from "../../ui/Diff";

export function VersionDiff({ from, to }: { from: number; to: number }) {
  const query = { old: from, new: to };
  const diff = useRead(["diff", query], () => api.GET("/api/diff", { params: { query } }));
  return <Loaded query={diff}>{(parts) => <Diff parts={parts} />}</Loaded>;
}
