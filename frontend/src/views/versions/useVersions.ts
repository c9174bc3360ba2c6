import { api } from "../../api/client";
import { useRead } from "../../api/queries";

/** The latest versions as a select's options, with those that are chosen, however old. */
export function useVersions(...chosen: (number | undefined)[]) {
  const { data: all = [] } = useRead(["versions"], () =>
    api.GET("/api/versions", { params: { query: { limit: 200 } } }),
  );
  const active = all.find((each) => each.active)?.version;
  const numbers = new Set([...all.map((each) => each.version), ...chosen.filter(Boolean)]);
  const options = [...numbers].map((each) => [`${each}`, `Version ${each}${each === active ? " (active)" : ""}`]);
  return { all, options };
}
