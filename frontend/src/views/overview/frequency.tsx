import type { CSSProperties } from "react";
import type { Frequency, Insight } from "../../api/schema";
import { Badge } from "../../ui/basics";
import { counted, number, percent } from "../../ui/format";

const shareOf = ({ count = 0, conversations = 0 }: Frequency) => count / Math.max(conversations, 1);

export function rate(frequency: Frequency) {
  const share = shareOf(frequency);
  return share > 0 && share < 0.005 ? "under 1%" : percent(share);
}

/** A count from a sample is an estimate, and comes with its range. */
export function howMany({ count = 0, low = 0, high = 0, conversations = 0 }: Frequency) {
  const found = low < high ? `about ${number(count)} (${number(low)} to ${number(high)})` : number(count);
  return `${found} of ${counted(conversations, "conversation")}`;
}

export function Standing({ insight: { status, fixed_in } }: { insight: Insight }) {
  if (status === "fixed") return <Badge of="done">fix live since version {fixed_in}</Badge>;
  if (status === "reopened") return <Badge of="worse">came back</Badge>;
  return status === "dismissed" && <Badge of={status} />;
}

/** Its rate on each of the latest versions, once there are two to compare. */
export function Trend({ insight, large = false }: { insight: Insight; large?: boolean }) {
  const versions = (insight.trend ?? []).slice(large ? -12 : -4);
  if (versions.length < 2) return null;
  const highest = Math.max(...versions.map(shareOf)) || 1;
  return (
    <ol className={large ? "trend large" : "trend"} aria-label="Rate by version">
      {versions.map((each) => (
        <li key={each.version} title={howMany(each)}>
          {rate(each)}
          <span className="bar" style={{ "--share": shareOf(each) / highest } as CSSProperties} />
          <span>{large ? `Version ${each.version}` : `v${each.version}`}</span>
        </li>
      ))}
    </ol>
  );
}
