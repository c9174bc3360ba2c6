import { useRef, useState } from "react";
import { Message } from "../../../ui/basics";
import { Dialog, Field, type Values } from "../../../ui/forms";
import type { Parts } from "./Editor";
import { type Draft, find, following, freeName, NAME, waysOf } from "./steps";

export type Adding = {
  place: "before" | "after" | "inside" | "beside";
  anchor: string;
  /** Leads to the new step, which is put `beside` the anchor. */
  leadTo?: (draft: Draft, name: string) => Draft;
};

type Props = Parts & { adding: Adding; onAdded: (name: string) => void; onClose: () => void };

/** The palette: each type of step, and a ready step for each tool and each saved workflow. */
export function AddStep({ work, draft, palette, adding: { place, anchor, leadTo }, onAdded, onClose }: Props) {
  const [search, setSearch] = useState("");
  const [picked, setPicked] = useState("");
  const sent = useRef("");
  const naming = (kind: string, name: string, description: string) => {
    const type = palette.types.find((each) => each.form.some((it) => it.kind === kind && it.shape === "one"));
    const key = type?.form.find((field) => field.kind === kind)?.key;
    return type && key ? [{ id: `${kind}:${name}`, name, description, type, config: { [key]: name } }] : [];
  };
  const items = [
    ...palette.types.map((type) => ({ ...type, id: type.name, type, config: {} })),
    ...palette.tools.flatMap((tool) => naming("tool", tool.name, `Calls this tool. ${tool.description}`)),
    ...palette.workflows.flatMap((name) => naming("workflow", name, "Runs this saved workflow.")),
  ];
  const has = (text: string) => text.toLowerCase().includes(search.trim().toLowerCase());
  const found = [...new Set([...items.filter((it) => has(it.name)), ...items.filter((it) => has(it.description))])];
  const chosen = found.find((item) => item.id === picked) ?? found[0];

  function add(values: Values) {
    const item = items.find((each) => each.id === values("item"));
    if (!item) throw new Error("Nothing matches. Search for other words.");
    const name = values("name").trim() || freeName(draft, item.name);
    // A step that chooses its way starts by going where a plain one would have gone.
    const onward =
      place === "before" ? anchor : place === "after" && (find(draft, anchor)?.next ?? following(draft, anchor));
    const ways = waysOf(item.type.form).filter((field) => field.shape === "one");
    const config = { ...Object.fromEntries(ways.map((field) => [field.key, onward || "end"])), ...item.config };
    sent.current = name;
    const step = { name, type: item.type.name, config };
    return work.rearrange({ action: "add", step, place, anchor }, leadTo && ((each) => leadTo(each, name)));
  }

  return (
    <Dialog
      title={`Add a step ${place === "beside" ? "from" : place} ${anchor}`}
      verb="Add"
      act={add}
      onDone={() => onAdded(sent.current)}
      onClose={onClose}
    >
      <Field label="Search" value={search} onInput={(event) => setSearch(event.currentTarget.value)} />
      <div className="palette" role="radiogroup" aria-label="Type">
        {found.map((item) => (
          <label key={item.id}>
            <input
              type="radio"
              name="item"
              value={item.id}
              checked={item === chosen}
              onChange={() => setPicked(item.id)}
            />
            <b className="line">{item.name}</b>
            <span className="quiet">
              <Message text={item.description} />
            </span>
          </label>
        ))}
        {!chosen && <p className="quiet">Nothing matches.</p>}
      </div>
      <Field label="Name" name="name" {...NAME} placeholder={chosen && freeName(draft, chosen.name)} />
    </Dialog>
  );
}
