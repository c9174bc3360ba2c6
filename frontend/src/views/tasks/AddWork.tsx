import { api } from "../../api/client";
import type { EpicView } from "../../api/schema";
import { Ask, Field, Select } from "../../ui/forms";
import { useDraft } from "../../ui/useDraft";

export function AddWork({ epics }: { epics: EpicView[] }) {
  const [epic, setEpic, discardEpic] = useDraft("new epic", "");
  const [task, setTask, discardTask] = useDraft("new task", { title: "", description: "" });
  const open = epics.filter((each) => each.mark === "open");
  return (
    <>
      <Ask
        label="Add an epic"
        title="Add an epic"
        verb="Add"
        act={(values) => api.POST("/api/epics", { body: { title: values("title") } })}
        onDone={discardEpic}
      >
        <Field
          label="Title"
          name="title"
          required
          maxLength={200}
          value={epic}
          onInput={(event) => setEpic(event.currentTarget.value)}
        />
      </Ask>
      <Ask
        className="primary"
        label="Add a task"
        title="Add a task"
        verb="Add"
        act={(values) =>
          api.POST("/api/tasks", {
            body: { title: values("title"), description: values("about"), epic_id: values("epic") || null },
          })
        }
        onDone={discardTask}
      >
        <Field
          label="Title"
          name="title"
          required
          maxLength={200}
          value={task.title}
          onInput={(event) => setTask({ ...task, title: event.currentTarget.value })}
        />
        <Field
          label="Description"
          name="about"
          rows={3}
          value={task.description}
          onInput={(event) => setTask({ ...task, description: event.currentTarget.value })}
        />
        <Select label="Epic" name="epic" options={[["", "None"], ...open.map((each) => [each.id, each.title])]} />
      </Ask>
    </>
  );
}
