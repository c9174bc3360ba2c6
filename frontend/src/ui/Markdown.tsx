import { Component, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkBreaks from "remark-breaks";
import remarkGfm from "remark-gfm";

// Parsing is slower than linear for some texts, and a user may send any.
const MOST_PARSED = 20_000;
const TOO_DEEP = /^(?:[ \t]*(?:>|[*+-] |\d+[.)] )){20}/m;
const SIGNS = /[*`|~]|\]\(|https?:\/\/|(?:^|\s)_|^\s*(?:[#>+-]|\d+[.)] )/m;

export const mayBeMarkdown = (text: string) => text.length <= MOST_PARSED && SIGNS.test(text) && !TOO_DEEP.test(text);

/** A link that leaves the page. Any other address, such as `javascript:` or a path of this page, stays text. */
export function Outward({ href = "", children }: { href?: string; children?: ReactNode }) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return children;
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer nofollow">
      {children}
    </a>
  );
}

// A reply's headings are no part of the page's outline.
const Heading = ({ children }: { children?: ReactNode }) => <p className="heading">{children}</p>;

const COMPONENTS: Components = {
  ...Object.fromEntries(["h1", "h2", "h3", "h4", "h5", "h6"].map((tag) => [tag, Heading])),
  a: ({ href, children }) => <Outward href={href}>{children}</Outward>,
  // Loading one would tell its host whatever the model put in the address.
  img: ({ src, alt }) => <span className="unloaded">{`Image, not loaded: ${alt ?? ""} ${src ?? ""}`}</span>,
  input: ({ checked }) => (checked ? "☑" : "☐"),
};

/** Raw HTML is shown as text. So is all of a text that is nested too deeply to parse. */
export class Markdown extends Component<{ children: string }, { hasFailed: boolean }> {
  state = { hasFailed: false };

  static getDerivedStateFromError = () => ({ hasFailed: true });

  render() {
    const text = this.props.children;
    if (this.state.hasFailed) return <div className="text">{text}</div>;
    return (
      <div className="text markdown" dir="auto">
        <ReactMarkdown remarkPlugins={[[remarkGfm, { singleTilde: false }], remarkBreaks]} components={COMPONENTS}>
          {text}
        </ReactMarkdown>
      </div>
    );
  }
}
