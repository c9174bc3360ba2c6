import { api } from "../../api/client";
import type { EpicView, TaskView, WorkChange } from "../../api/schema";
import { Act, Ask } from "../../ui/forms";

export const change = (item: TaskView | EpicView, body: WorkChange) =>
  api.PATCH("/api/plans/{item_id}", {
    params: { path: { item_id: item.id }, query: { user: item.user ?? undefined } },
    body,
  });

/** The server says which marks fit. One that would end runs or other tasks asks first. */
export function Marks({ item }: { item: TaskView | EpicView }) {
  const isEpic = "tasks" in item;
  const isUnderWay = ["running", "waiting", "paused"].includes(item.status);
  const effects = (word: string) => (
    <>
      <p>{item.title}</p>
      {isEpic && <p>Each of its open tasks is {word} too.</p>}
      {isUnderWay && <p>{isEpic ? "Their runs are" : "Its run is"} cancelled, and cannot be resumed.</p>}
    </>
  );
  const finish = () => change(item, { mark: "done" });
  return (
    <div className="row end">
      {item.marks.includes("done") &&
        (isEpic || isUnderWay ? (
          <Ask label="Mark done" title="Mark it done?" verb="Mark it done" act={finish}>
            {effects("done")}
          </Ask>
        ) : (
          <Act act={finish}>Mark done</Act>
        ))}
      {item.marks.includes("cancelled") && (
        <Ask label="Cancel" title="Cancel it?" verb="Cancel it" act={() => change(item, { mark: "cancelled" })}>
          {effects("cancelled")}
        </Ask>
      )}
      {item.marks.includes("open") && <Act act={() => change(item, { mark: "open" })}>Reopen</Act>}
    </div>
  );
}
