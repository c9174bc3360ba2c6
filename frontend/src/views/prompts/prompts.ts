import type { VersionDetail } from "../../api/schema";
import type { Edit } from "../../ui/TryDraft";

export type Prompt = {
  /** Its name among a version's parts. */
  part: string;
  title: string;
  /** With the line ends that a text area gives. */
  text: string;
  /** The file that activation writes it to. */
  file?: string;
  edit: (text: string) => Edit;
};

const typed = (text: string) => text.replaceAll("\r\n", "\n");

/** Every prompt that a person can edit. An agent whose prompts are files has no backstory. */
export function promptsOf({ backstory, prompts, files }: VersionDetail): Prompt[] {
  const hasBackstory = backstory.trim() !== "" || !Object.keys(files).length;
  const main = { part: "backstory", title: "Backstory", file: "backstory.md" };
  return [
    ...Object.entries(files).map(([path, text]) => ({
      part: `file/${path}`,
      title: path,
      file: path,
      text: typed(text),
      edit: (edited: string) => ({
        files: { [path]: text.includes("\r\n") ? edited.replaceAll("\n", "\r\n") : edited },
      }),
    })),
    ...(hasBackstory ? [{ ...main, text: typed(backstory), edit: (edited: string) => ({ backstory: edited }) }] : []),
    ...Object.entries(prompts).map(([name, text]) => ({
      part: `prompt/${name}`,
      title: name,
      text: typed(text),
      edit: (edited: string) => ({ backstory: edited, name }),
    })),
  ];
}

export function variablesIn(...texts: string[]) {
  const names = texts.flatMap((text) =>
    [...text.matchAll(/\{\{([^{}"':\n]+)\}\}/g)].map(([, name = ""]) => name.trim()),
  );
  return [...new Set(names)].filter((name) => name && name !== "input");
}
