import { useId } from "react";
import type { FormField } from "../../../api/schema";
import { Button, Message } from "../../../ui/basics";
import { type Choices, useTyped, ValueInput } from "./inputs";
import { withKey } from "./steps";

export const sentence = (text: string) => text.charAt(0).toUpperCase() + text.slice(1);
const labelOf = (field: FormField) => sentence(field.key.replaceAll("_", " "));
const isMapping = (value: unknown): value is Record<string, unknown> => !!value && typeof value === "object";

type Props = {
  field: FormField;
  value: unknown;
  choices: Choices;
  unset?: string;
  fault?: string;
  onChange: (value: unknown) => void;
  /** Opens the palette. `valueFor` gives this key's value once the new step has a name. */
  onNewStep: (valueFor: (step: string) => unknown) => void;
};

/** One key of a step, with its label, its help and its fault. */
export function KeyField({ fault, ...props }: Props) {
  const id = useId();
  const { field, onNewStep } = props;
  const label = labelOf(field) + (field.required ? " (required)" : "");
  const help = (
    <div id={`${id}-help`} className="help">
      {field.description && <p className="quiet">{field.description}</p>}
      {fault && (
        <p className="bad">
          <Message text={sentence(fault)} />
        </p>
      )}
    </div>
  );
  if (field.shape !== "one" || field.kind === "arguments") {
    return (
      <fieldset aria-describedby={`${id}-help`}>
        <legend>{label}</legend>
        {field.kind === "arguments" ? <Arguments {...props} /> : <Rows {...props} />}
        {help}
      </fieldset>
    );
  }
  return (
    <div className="field" data-kind={field.kind}>
      <label htmlFor={id}>{label}</label>
      <ValueInput
        {...props}
        id={id}
        aria-describedby={`${id}-help`}
        aria-invalid={!!fault}
        onNewStep={() => onNewStep(String)}
      />
      {help}
    </div>
  );
}

/** A field for each of the tool's parameters, and for each argument that it does not know, so that it can be cleared. */
function Arguments(props: Props) {
  const { field, value, choices, onChange } = props;
  const given = isMapping(value) ? value : {};
  if (!choices.arguments) return <Rows {...props} field={{ ...field, kind: "json", shape: "mapping" }} />;
  const known = new Map(choices.arguments.map((each) => [each.key, each]));
  const keys = [...new Set([...known.keys(), ...Object.keys(given)])];
  if (!keys.length) return <p className="quiet">This tool takes none.</p>;
  return keys.map((key) => {
    const parameter = known.get(key) ?? {
      ...field,
      key,
      default: null,
      description: "The tool does not list this one.",
    };
    // Any argument may be a template, so none is a number box or a list of options.
    const kind = parameter.kind === "string" && parameter.shape === "one" ? "template" : "json";
    const options = parameter.options.length ? ` One of: ${parameter.options.join(", ")}.` : "";
    return (
      <KeyField
        {...props}
        key={key}
        field={{ ...parameter, kind, shape: "one", options: [], description: parameter.description + options }}
        value={given[key]}
        onChange={(next) => onChange(withKey(given, key, next))}
      />
    );
  });
}

type Row = { name: string; value?: unknown };

/** A list or a mapping. A row that is not filled in yet stays on the screen, and out of the draft. */
function Rows({ field, value, choices, onChange, onNewStep }: Props) {
  const isList = field.shape === "list";
  const label = labelOf(field);
  const isRepeated = (rows: Row[], at: number) => rows.slice(0, at).some((row) => row.name === rows[at]?.name);

  function read(rows: Row[]) {
    const filled = rows.filter((row, at) => row.value !== undefined && (isList || (row.name && !isRepeated(rows, at))));
    return isList ? filled.map((row) => row.value) : Object.fromEntries(filled.map((row) => [row.name, row.value]));
  }

  const show = (each: unknown): Row[] =>
    Object.entries(isMapping(each) ? each : {}).map(([name, value]) => ({ name: isList ? "" : name, value }));
  // Where leaving the key out means "all", an empty list means "none", so the two must be told apart.
  const isOptional = field.default === null && !field.required;
  const [rows, setRows] = useTyped(value, show, read, (next) =>
    onChange(isOptional || Object.keys(next as object).length ? next : undefined),
  );
  const withRow = (at: number, changes: Partial<Row>) =>
    rows.map((row, each) => (each === at ? { ...row, ...changes } : row));
  const isUnset = isOptional && (value === undefined || value === null);

  return (
    <>
      {isOptional && (
        <label>
          <input type="checkbox" checked={!isUnset} onChange={() => onChange(isUnset ? read([]) : undefined)} /> Only
          those listed here
        </label>
      )}
      {rows.map((row, at) => (
        <div className="row entry" key={at}>
          {!isList && (
            <input
              aria-label={`${label} ${at + 1}, name`}
              placeholder={field.kind === "step" ? "When it is…" : "Name"}
              value={row.name}
              // biome-ignore lint/a11y/noAutofocus: only a row that was just added has no name
              autoFocus={!row.name}
              onChange={(event) => setRows(withRow(at, { name: event.target.value }))}
            />
          )}
          <ValueInput
            aria-label={`${label} ${at + 1}`}
            field={{ ...field, required: true }}
            value={row.value}
            choices={choices}
            onChange={(next) => setRows(withRow(at, { value: next }))}
            onNewStep={() => onNewStep((step) => read(withRow(at, { name: row.name || step, value: step })))}
          />
          <Button
            aria-label={`Remove ${label} ${at + 1}`}
            onClick={() => setRows(rows.filter((_, each) => each !== at))}
          >
            ×
          </Button>
          {!isList && row.name && isRepeated(rows, at) && (
            <p className="help bad whole-row">That name is taken, so this row does not count.</p>
          )}
        </div>
      ))}
      {!isUnset && (
        <div className="row small-buttons">
          <Button onClick={() => setRows([...rows, { name: "" }])}>Add to {label.toLowerCase()}</Button>
        </div>
      )}
    </>
  );
}
