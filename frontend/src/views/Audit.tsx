import { useState } from "react";
import { Link } from "wouter";
import { api } from "../api/client";
import { usePages } from "../api/queries";
import type { AuditCheck, AuditRow, FactView } from "../api/schema";
import { View } from "../ui/basics";
import { asText, moment } from "../ui/format";
import { Act } from "../ui/forms";
import { useParam } from "../ui/hooks";
import { Filters, Listing } from "../ui/Listing";
import { operatorName, runsWith } from "../ui/names";
import { Text } from "../ui/Text";
import { Undo } from "./memory/actions";

const PLACES: Record<string, [string, string]> = {
  prop: ["proposal", "/inbox/"],
  run: ["run", "/runs/"],
  case: ["case", "/cases?q="],
};

const ACTORS: Record<string, string> = { kernel: "asi", pipeline: "asi", cycle: "an automatic cycle" };

export function Audit() {
  const [q] = useParam("q");
  const [chain, setChain] = useState<AuditCheck>();
  const pages = usePages(["audit", q], (cursor) =>
    api.GET("/api/audit/with-facts", { params: { query: { q, cursor } } }),
  );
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
        {(entry) => <Row key={entry.sequence} entry={entry} />}
      </Listing>
    </View>
  );
}

function Row({ entry }: { entry: AuditRow }) {
  const { by, facts: named, ...rest } = entry.details;
  const details = Array.isArray(named) ? rest : { ...rest, ...(named === undefined ? {} : { facts: named }) };
  const erased = Array.isArray(named) ? named.length - entry.facts.length : 0;
  return (
    <tr>
      <td className="quiet">{entry.sequence}</td>
      <td className="tight quiet">{moment(entry.at)}</td>
      <td className="tight">
        {entry.actor === "operator" ? operatorName(by as string | undefined) : (ACTORS[entry.actor] ?? entry.actor)}
      </td>
      <td className="tight">{entry.action}</td>
      <td className="medium">
        <Subject entry={entry} />
      </td>
      <td className="wide">
        {entry.facts.map((fact) => (
          <Remembered key={fact.id} fact={fact} wasAdded={`${fact.revision}` === entry.subject} />
        ))}
        {erased > 0 && <p className="quiet">The text of {erased} has been erased.</p>}
        <p className="quiet">
          {Object.entries(details).map(([name, value]) => (
            <span key={name} className="detail">
              {name.replaceAll("_", " ")}: <Values of={value} />
            </span>
          ))}
        </p>
      </td>
    </tr>
  );
}

function Subject({ entry: { action, subject, facts } }: { entry: AuditRow }) {
  if (action.startsWith("memory.") && Number(subject))
    return (
      <div className="row">
        revision {subject} {facts.some((fact) => fact.revision !== null) && <Undo revision={Number(subject)} />}
      </div>
    );
  return action.startsWith("token.") ? (
    <Link href={runsWith({ token: subject })}>{subject}</Link>
  ) : (
    <Values of={subject} />
  );
}

/** Each id that has a screen is a link to it. */
function Values({ of }: { of: unknown }) {
  const texts = (Array.isArray(of) ? of : [of]).map(asText);
  return texts.map((text, at) => {
    const place = PLACES[text.match(/^([a-z]+)_[0-9a-f]+$/)?.[1] ?? ""];
    return (
      <span key={at} className="text">
        {at > 0 && ", "}
        {place ? (
          <Link href={place[1] + text} title={text}>{`${place[0]} ${text.split("_")[1]?.slice(0, 8)}`}</Link>
        ) : (
          text
        )}
      </span>
    );
  });
}

function Remembered({ fact, wasAdded }: { fact: FactView; wasAdded: boolean }) {
  const verb = wasAdded ? "Added" : fact.revision === null ? "Held for review" : "Removed";
  return (
    <div>
      <Text exact>{`${verb}: ${fact.kind === "answer" ? "a right answer" : fact.key} → ${fact.value}`}</Text>
      <div className="row">
        {fact.ending === null && <Link href={`/memory?q=${fact.id}`}>In memory</Link>}
        {fact.run_id && <Link href={`/runs/${fact.run_id}`}>Its run</Link>}
      </div>
    </div>
  );
}
