import { Link } from "wouter";
import { api } from "../../api/client";
import { useAction, usePages, useRead } from "../../api/queries";
import type { EpicView, TaskView } from "../../api/schema";
import { Badge, Card, Empty, Problem, View } from "../../ui/basics";
import { cost } from "../../ui/format";
import { Select } from "../../ui/forms";
import { useParam } from "../../ui/hooks";
import { Filters, Listing } from "../../ui/Listing";
import { Text } from "../../ui/Text";
import { AddWork } from "./AddWork";
import { change, Marks } from "./Marks";
import { Owners } from "./Owners";
import "../../styles/tasks.css";

export function Tasks() {
  const [q] = useParam("q");
  const [user] = useParam("user");
  const query = { q, user: user || undefined };
  const pages = usePages(["tasks", query], (cursor) =>
    api.GET("/api/tasks", { params: { query: { ...query, cursor } } }),
  );
  const { data: epics = [] } = useRead(["epics", user], () =>
    api.GET("/api/epics", { params: { query: { user: query.user, limit: 500 } } }),
  );
  const actions = !user && <AddWork epics={epics} />;
  return (
    <View title="Tasks" about="Highest priority first." actions={actions}>
      <Owners />
      <Filters />
      <div className="stack">
        <Listing
          pages={pages}
          heads={["Task", "Status", "Priority", "Cost", "Actions"]}
          empty={
            <Empty title="You have no tasks">
              Add one, or give the agent the <code>tasks</code> tool to plan its own work.
            </Empty>
          }
        >
          {(task) => <Row key={task.id} task={task} epic={epics.find((epic) => epic.id === task.epic_id)} />}
        </Listing>
      </div>
      {epics.length > 0 && (
        <Card title="Epics">
          {epics.map((epic) => (
            <div className="row epic" key={epic.id}>
              <Badge of={epic.status} />
              <span className="grow line">{epic.title}</span>
              <span className="quiet">
                {[...Object.entries(epic.tasks).map(([status, count]) => `${count} ${status}`), cost(epic.usage)].join(
                  " · ",
                )}
              </span>
              <Marks item={epic} />
            </div>
          ))}
        </Card>
      )}
    </View>
  );
}

function Row({ task, epic }: { task: TaskView; epic?: EpicView }) {
  const prioritise = useAction((priority: string) => change(task, { priority: priority as "high" }));
  return (
    <tr>
      <td className="wide">
        <Text>{task.title}</Text>
        <div className="quiet">{[epic?.title, task.description, task.why].filter(Boolean).join(" · ")}</div>
        {task.status === "failed" && <Problem error={new Error(task.result ?? "Its run failed.")} />}
        {task.runs.length > 0 && (
          <div>
            <Link href={`/runs/${task.runs.at(-1)}`}>Its last run</Link>
          </div>
        )}
      </td>
      <td>
        <Badge of={task.status} />
      </td>
      <td className="unlabelled">
        <Select
          label={`Priority of ${task.title}`}
          value={task.priority}
          disabled={["done", "cancelled"].includes(task.status)}
          onPick={prioritise.mutate}
          options={{ high: "high", learned: "automatic", low: "low" }}
        />
        <Problem error={prioritise.error} />
      </td>
      <td className="tight quiet">{cost(task.usage)}</td>
      <td className="tight">
        <Marks item={task} />
      </td>
    </tr>
  );
}
