import { type ComponentProps, useRef, useState } from "react";
import type { FormField } from "../../../api/schema";
import { asText } from "../../../ui/format";

const NEW_STEP = "+";

/** The names that a key may hold, the form of the step's tool, and what a template can read. */
export type Choices = Record<"step" | "tool" | "workflow" | "variables", string[]> & { arguments?: FormField[] };

/**
 * What was typed, for as long as it still stands for the value. So `[1,` or a row with no name yet stays as typed,
 * and an undo shows through.
 */
export function useTyped<Typed>(
  value: unknown,
  show: (value: unknown) => Typed,
  read: (typed: Typed) => unknown,
  onChange: (value: unknown) => void,
) {
  const [typed, setTyped] = useState(() => show(value));
  const isSame = JSON.stringify(show(read(typed))) === JSON.stringify(show(value));
  function type(next: Typed) {
    setTyped(next);
    onChange(read(next));
  }
  return [isSame ? typed : show(value), type] as const;
}

/** Text that is JSON for anything but text is that value. All else stays text, such as a template. */
function loosely(text: string) {
  try {
    const value: unknown = JSON.parse(text);
    return typeof value === "string" || (typeof value === "number" && String(value) !== text) ? text : value;
  } catch {
    return text;
  }
}

function reader(kind: FormField["kind"]) {
  if (kind === "integer") return (text: string) => Math.trunc(Number(text));
  return kind === "number" ? Number : kind === "json" || kind === "arguments" ? loosely : String;
}

type Props = Pick<ComponentProps<"input">, "id" | "aria-label" | "aria-describedby" | "aria-invalid"> & {
  field: FormField;
  value: unknown;
  choices: Choices;
  /** What it means to leave it empty. */
  unset?: string;
  onChange: (value: unknown) => void;
  onNewStep: () => void;
};

/** The control for one value. An empty one gives `undefined`. */
export function ValueInput({ field, value, choices, unset, onChange, onNewStep, ...props }: Props) {
  const { kind } = field;
  const [text, type] = useTyped(
    value,
    (each) => (each === undefined || each === null ? "" : asText(each)),
    (each) => (each === "" ? undefined : reader(kind)(each)),
    onChange,
  );
  const area = useRef<HTMLTextAreaElement>(null);
  const placeholder = unset ?? (field.default === null || field.shape !== "one" ? "" : asText(field.default));
  const names = kind === "step" || kind === "tool" || kind === "workflow" ? choices[kind] : field.options.map(asText);

  if (kind === "boolean") {
    const checked = Boolean(value ?? field.default);
    return <input type="checkbox" checked={checked} onChange={() => onChange(!checked)} {...props} />;
  }
  if (names.length || kind === "tool" || kind === "workflow") {
    const pick = (name: string) => (kind === "step" && name === NEW_STEP ? onNewStep() : type(name));
    return (
      <select value={text} onChange={(event) => pick(event.target.value)} {...props}>
        <option value="">{placeholder || (field.required ? "Choose…" : "None")}</option>
        {[...new Set([...names, text])].filter(Boolean).map((name) => (
          <option key={name}>{name}</option>
        ))}
        {kind === "step" && <option value={NEW_STEP}>A new step…</option>}
      </select>
    );
  }
  const shared = { ...props, value: text, placeholder };
  if (kind === "integer" || kind === "number") {
    return (
      <input
        type="number"
        step={kind === "number" ? "any" : 1}
        onChange={(event) => type(event.target.value)}
        {...shared}
      />
    );
  }

  function insert(variable: string) {
    area.current?.focus();
    area.current?.setRangeText(`{{ ${variable} }}`, area.current.selectionStart, area.current.selectionEnd, "end");
    type(area.current?.value ?? text);
  }
  return (
    <div className="typed" data-kind={kind}>
      <textarea
        ref={area}
        rows={1}
        spellCheck={kind === "template"}
        onChange={(event) => type(event.target.value)}
        {...shared}
      />
      {kind === "template" && (
        <select aria-label="Insert a value" value="" onChange={(event) => insert(event.target.value)}>
          <option value="">{"{{ }}"}</option>
          {choices.variables.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      )}
    </div>
  );
}
