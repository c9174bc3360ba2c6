import { memo, useState } from "react";
import "../styles/text.css";
import { number } from "./format";
import { Json, parsedJson } from "./Json";
import { Markdown, mayBeMarkdown } from "./Markdown";

const SHORT = 400;
const LONG = { characters: 2000, lines: 30 };

type Props = {
  children: string;
  /** Two lines of it, for a row that leads to the rest. */
  short?: boolean;
  /** Character for character, with no formatting. */
  exact?: boolean;
  /** All of it from the start, however long. */
  isOpen?: boolean;
};

/** Whatever a user, a model or a tool wrote. Nothing in it is loaded or run. */
export const Text = memo(function Text({ children, short = false, exact = false, isOpen = false }: Props) {
  if (!short) return <Whole text={children} exact={exact} startsOpen={isOpen} />;
  return (
    <div className="text short" dir="auto">
      {children.slice(0, SHORT).replace(/\n\s*\n/g, "\n")}
    </div>
  );
});

function Whole({ text, exact, startsOpen }: { text: string; exact: boolean; startsOpen: boolean }) {
  const [isOpen, setOpen] = useState(startsOpen);
  const [asWritten, setAsWritten] = useState(false);
  const opening = text.slice(0, LONG.characters).split("\n", LONG.lines).join("\n");
  const shown = isOpen ? text : opening;
  const json = exact ? undefined : parsedJson(text);
  const hasFormat = !exact && (json !== undefined || mayBeMarkdown(shown));
  const isFormatted = hasFormat && !asWritten;
  const isLong = opening.length < text.trimEnd().length && !(isFormatted && json);
  return (
    <div className="written">
      {isFormatted && (json ? <Json value={json} /> : <Markdown>{shown}</Markdown>)}
      {!isFormatted && (
        <div className="text" dir="auto">
          {shown}
        </div>
      )}
      {(isLong || hasFormat) && (
        <div className="row">
          {isLong && (
            <button type="button" className="link" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
              {isOpen ? "Show less" : `Show all ${number(text.length)} characters`}
            </button>
          )}
          {hasFormat && (
            <button type="button" className="link quiet" onClick={() => setAsWritten(!asWritten)}>
              {asWritten ? "Show formatted" : "Show as written"}
            </button>
          )}
        </div>
      )}
    </div>
  );
}
