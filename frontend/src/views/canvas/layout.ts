import dagre from "@dagrejs/dagre";
import { type Edge, MarkerType, type Node } from "@xyflow/react";
import type { Box, Graph } from "../../api/schema";

const [WIDTH, HEIGHT, PADDING, TITLE, GAP] = [190, 62, 24, 28, 56];
const LABELS: Record<string, string> = { failure: "on failure", case: "case", body: "runs" };

export type StepNode = Node<{ box: Box; graph: Graph; isEditable: boolean }, "step">;
export type FrameNode = Node<{ graph: Graph }, "frame">;

const idOf = (graphId: string, name: string) => `${graphId}/${name}`;

/** Each workflow runs from top to bottom in a frame of its own, and the frames stand side by side. */
export function layOut(graphs: Graph[], canEdit: boolean) {
  const nodes: (StepNode | FrameNode)[] = [];
  const edges: Edge[] = [];
  let left = 0;
  for (const graph of graphs) {
    const plan = new dagre.graphlib.Graph().setGraph({ nodesep: 28, ranksep: 52 });
    for (const box of graph.boxes) plan.setNode(box.name, { width: WIDTH, height: HEIGHT });
    for (const arrow of graph.arrows) plan.setEdge(arrow.source, arrow.target, {});
    dagre.layout(plan);
    const width = (plan.graph().width ?? 0) + 2 * PADDING;
    const height = (plan.graph().height ?? 0) + 2 * PADDING + TITLE;
    const isEditable = canEdit && ["main", "saved"].includes(graph.kind);
    nodes.push({
      id: graph.id,
      type: "frame",
      position: { x: left, y: 0 },
      width,
      height,
      data: { graph },
      selectable: false,
      focusable: false,
    });
    for (const box of graph.boxes) {
      const { x, y } = plan.node(box.name);
      const position = { x: x - WIDTH / 2 + PADDING, y: y - HEIGHT / 2 + PADDING + TITLE };
      nodes.push({
        id: idOf(graph.id, box.name),
        type: "step",
        parentId: graph.id,
        position,
        width: WIDTH,
        height: HEIGHT,
        data: { box, graph, isEditable },
        focusable: false,
      });
    }
    for (const { source, target, kind, difference } of graph.arrows) {
      edges.push({
        id: `${graph.id}/${source}/${kind}/${target}`,
        source: idOf(graph.id, source),
        target: idOf(graph.id, target),
        label: LABELS[kind],
        className: `${kind} ${difference ?? ""}`,
        markerEnd: kind === "tool" ? undefined : { type: MarkerType.ArrowClosed },
        animated: graph.boxes.some((box) => box.name === target && box.state === "running"),
      });
    }
    if (graph.spawned_by) {
      edges.push({
        id: `spawn/${graph.id}`,
        source: graph.spawned_by,
        sourceHandle: "side",
        target: graph.id,
        className: "body",
      });
    }
    left += width + GAP;
  }
  return { nodes, edges };
}
