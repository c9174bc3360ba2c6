/** `id` is a graph's: `main`, or `saved:NAME`. */
export const editLink = (id: string, step?: string) =>
  `/canvas?${new URLSearchParams({ edit: id, ...(step && { step }) })}`;

export const savedName = (id: string) => (id === "main" ? null : id.replace(/^saved:/, ""));
