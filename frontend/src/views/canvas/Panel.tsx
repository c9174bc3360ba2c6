import { type ReactNode, useEffect, useRef } from "react";
import { Button } from "../../ui/basics";

/** A step's panel beside the board. It takes the focus when it opens, and Escape gives that back to the step. */
export function Panel({ title, onClose, children }: { title: string; onClose: () => void; children: ReactNode }) {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []);
  function close() {
    document.querySelector<HTMLElement>(".step[aria-current=true]")?.focus();
    onClose();
  }
  return (
    <section
      className="card step-panel"
      aria-label={`The step ${title}`}
      onKeyDown={(event) => event.key === "Escape" && !document.querySelector("dialog") && close()}
    >
      <div className="row spread">
        <h2 className="large line" ref={heading} tabIndex={-1}>
          {title}
        </h2>
        <Button shortcut="Esc" onClick={close}>
          Close
        </Button>
      </div>
      {children}
    </section>
  );
}
