import type { ArtifactDiff } from "../api/schema";

export function Diff({ parts }: { parts: ArtifactDiff[] }) {
  if (!parts.length) return <p className="quiet">Nothing differs.</p>;
  return parts.map((part) => (
    <figure className="diff" key={part.name}>
      <figcaption>{part.name}</figcaption>
      {part.lines.slice(1).map((line, at) => {
        const Line = line.startsWith("+") ? "ins" : line.startsWith("-") ? "del" : "span";
        return <Line key={at}>{line.startsWith("@@") ? "⋯" : line}</Line>;
      })}
    </figure>
  ));
}
