import { useEffect, useRef } from "react";
import type { Message } from "../../api/schema";
import "../../styles/inbox.css";
import { Text } from "../../ui/Text";

const SPEAKERS = { user: "User", assistant: "Agent", tool: "Tool", system: "System" };
const OPEN_UP_TO = 6;

/** What the agent was asked, after the conversation's earlier turns. */
export function Asked({ history, input }: { history: Message[]; input: string }) {
  const turns = history.filter((turn) => turn.text);
  return (
    <>
      {turns.length > 0 && (
        <details open={turns.length <= OPEN_UP_TO}>
          <summary className="quiet">Earlier in the conversation ({turns.length})</summary>
          <dl className="earlier">
            {turns.map((turn, at) => (
              <div key={at}>
                <dt>{SPEAKERS[turn.role]}</dt>
                <dd>
                  <Text>{turn.text ?? ""}</Text>
                </dd>
              </div>
            ))}
          </dl>
        </details>
      )}
      <div className="bubble">
        <Text>{input}</Text>
      </div>
    </>
  );
}

/** It takes the focus, so that a reader hears each new question, and a held Enter cannot answer it. */
export function Prompt({ children }: { children: string }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    if (!document.activeElement?.matches("input")) heading.current?.focus();
  }, []);
  return (
    <h2 className="prompt" ref={heading} tabIndex={-1}>
      {children}
    </h2>
  );
}
