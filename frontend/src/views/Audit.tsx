import { useState } from "react";
import { Link } from "wouter";
import { api } from "../api/client";
import { usePages } from "../api/queries";
import type { AuditCheck } from "../api/schema";
import { Text, View } from "../ui/basics";
import { moment } from "../ui/format";
import { Act } from "../ui/forms";
import { useParam } from "../ui/hooks";
import { Filters, Listing } from "../ui/Listing";

const PLACES: Record<string, string> = { prop: "/inbox/", run: "/runs/" };

export function Audit() {
  const [q] = useParam("q");
  const [chain, setChain] = useState<AuditCheck>();
  const pages = usePages(["audit", q], (cursor) => api.GET("/api/audit", { params: { query: { q, cursor } } }));
  return (
    <View
      title="Audit"
      about="Each entry's hash covers the previous entry, so tampering can be detected."
      actions={
        <Act act={() => api.POST("/api/audit/verify")} onDone={setChain}>
          Verify the chain
        </Act>
      }
    >
      {chain && (
        <p className={chain.fault ? "notice bad" : "notice good"} role="status">
          {chain.fault ? `The chain is broken: ${chain.fault}.` : "The chain is intact."}
        </p>
      )}
      <Filters />
      <Listing pages={pages} heads={["Entry", "When", "Who", "Action", "Subject", "Details"]} empty={null}>
        {(entry) => {
          const { by, ...details } = entry.details;
          const place = PLACES[entry.subject.match(/^(prop|run)_[0-9a-f]+$/)?.[1] ?? ""];
          return (
            <tr key={entry.sequence}>
              <td className="quiet">{entry.sequence}</td>
              <td className="tight quiet">{moment(entry.at)}</td>
              <td className="tight">{by ? `${entry.actor} (${by})` : entry.actor}</td>
              <td className="tight">{entry.action}</td>
              <td className="tight">
                {place ? <Link href={place + entry.subject}>{entry.subject}</Link> : entry.subject}
              </td>
              <td className="wide quiet">
                <Text short>
                  {Object.entries(details)
                    .map(([key, value]) => `${key}: ${JSON.stringify(value)}`)
                    .join(", ")}
                </Text>
              </td>
            </tr>
          );
        }}
      </Listing>
    </View>
  );
}
