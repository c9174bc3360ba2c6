import { keepPreviousData, useQuery } from "@tanstack/react-query";
import "../../styles/results.css";
import { useState } from "react";
import { Link } from "wouter";
import { api, unwrap } from "../../api/client";
import { useIdentity } from "../../api/queries";
import type { VersionDetail } from "../../api/schema";
import { Badge, Button, Card, Loaded, View } from "../../ui/basics";
import { counted } from "../../ui/format";
import { useParam } from "../../ui/hooks";
import { Filters } from "../../ui/Listing";
import { Text } from "../../ui/Text";
import { Editor } from "./Editor";
import { type Prompt, promptsOf } from "./prompts";
import { usePromptDraft, useStoredDraft } from "./usePromptDraft";

export function Backstory() {
  const number = useIdentity().data?.version ?? 1;
  const query = useQuery({
    queryKey: ["version", number],
    queryFn: () => unwrap(api.GET("/api/versions/{number}", { params: { path: { number } } })),
    placeholderData: keepPreviousData, // A new version must not take the editor away from someone who is typing.
  });
  return (
    <View title="Backstory" about="What the agent is told. An edit is a draft until it has been tested and approved.">
      <Loaded query={query}>{(version) => <Prompts version={version} />}</Loaded>
    </View>
  );
}

function Prompts({ version }: { version: VersionDetail }) {
  const [part, setPart] = useParam("prompt");
  const prompts = promptsOf(version);
  const chosen = prompts.find((each) => each.part === part) ?? prompts[0];
  return (
    <>
      {prompts.length > 1 && (
        <fieldset className="choices" aria-label="Prompts">
          {prompts.map((each) => (
            <Choice key={each.part} prompt={each} isChosen={each === chosen} choose={() => setPart(each.part)} />
          ))}
        </fieldset>
      )}
      {chosen && <OnePrompt key={chosen.part} prompt={chosen} version={version} />}
    </>
  );
}

function Choice({ prompt, isChosen, choose }: { prompt: Prompt; isChosen: boolean; choose: () => void }) {
  const [draft] = useStoredDraft(prompt);
  return (
    <Button aria-pressed={isChosen} onClick={choose}>
      {prompt.title} {draft && <Badge of="changed">draft</Badge>}
    </Button>
  );
}

function OnePrompt({ prompt, version }: { prompt: Prompt; version: VersionDetail }) {
  const [activeAs, setActiveAs] = useState<number>();
  const state = usePromptDraft(prompt, version.version, () => setActiveAs(version.version));
  if (state.draft) return <Editor {...state} draft={state.draft} prompt={prompt} version={version.version} />;
  const { text } = prompt;
  return (
    <>
      {activeAs === version.version && (
        <p className="notice good" role="status">
          Your draft is active, in <Link href="/versions">version {activeAs}</Link>.
        </p>
      )}
      <div className="toolbar">
        <Filters />
        <Button
          className="primary"
          onClick={() => state.setDraft({ text, why: "", base: { version: version.version, text } })}
        >
          Edit
        </Button>
      </div>
      <Reading text={text} version={version} />
      <Rules rules={version.rules} />
    </>
  );
}

function Reading({ text, version }: { text: string; version: VersionDetail }) {
  const [q] = useParam("q");
  const parts = q ? text.split(new RegExp(`(${q.replace(/[^\p{L}\p{N}\s]/gu, "\\$&")})`, "i")) : [text];
  return (
    <Card title={`Version ${version.version}`}>
      {!text.trim() && <p className="quiet">It is empty.</p>}
      <div className="text mono">{parts.map((part, at) => (at % 2 ? <mark key={at}>{part}</mark> : part))}</div>
      <p className="quiet">
        {counted(version.examples, "example")} · Tools: {version.tools.join(", ") || "none"}
      </p>
    </Card>
  );
}

function Rules({ rules }: { rules: VersionDetail["rules"] }) {
  return (
    <Card title="Learned rules">
      {!rules.length && <p className="quiet">None yet. Improve adds one when it is shown to help.</p>}
      {rules.map((rule) => (
        <div key={rule.name}>
          <Text exact>{rule.text}</Text>
          <p className="quiet">
            {rule.sources.length > 0 && `From ${counted(rule.sources.length, "case")}. `}
            {rule.effect && `${rule.effect}. `}
            {rule.proposal_id && <Link href={`/inbox/${rule.proposal_id}`}>Its proposal</Link>}
          </p>
        </div>
      ))}
    </Card>
  );
}
