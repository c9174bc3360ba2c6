import dagre from "@dagrejs/dagre";
import { type Edge, MarkerType, type Node, type XYPosition } from "@xyflow/react";
import type { Box, Graph } from "../../api/schema";

const STEP = { width: 190, height: 58 };
const TOOL = { width: 230, height: 30 };
const [PADDING, TITLE, GAP, TOOL_GAP] = [24, 28, 56, 8];
const LABELS: Record<string, string> = { failure: "on failure", body: "runs" };

export type StepNode = Node<{ box: Box; graph: Graph; isEditable: boolean }, "step">;
export type FrameNode = Node<{ graph: Graph }, "frame">;
export type RoutedEdge = Edge<{ bends: XYPosition[] }, "routed">;

export const isTool = (box: Box) => box.type === "capability";

/** Each workflow has a frame of its own, and the frames stand side by side. */
export function layOut(graphs: Graph[], canEdit: boolean) {
  const nodes: (StepNode | FrameNode)[] = [];
  const edges: Edge[] = [];
  let left = 0;
  for (const graph of graphs) {
    const frame = layOutFrame(graph, left, canEdit && ["main", "saved"].includes(graph.kind));
    nodes.push(...frame.nodes);
    edges.push(...frame.edges);
    left += frame.width + GAP;
  }
  return { nodes, edges };
}

/** The steps run from top to bottom, with the tools in a column beside them. */
function layOutFrame(graph: Graph, left: number, isEditable: boolean) {
  const idOf = (name: string) => `${graph.id}/${name}`;
  const tools = graph.boxes.filter(isTool);
  const margins = { marginx: PADDING, marginy: PADDING };
  const plan = new dagre.graphlib.Graph({ multigraph: true }).setGraph({ nodesep: 36, ranksep: 54, ...margins });
  for (const box of graph.boxes) if (!isTool(box)) plan.setNode(box.name, { ...STEP });
  for (const [at, { source, target, kind }] of graph.arrows.entries()) {
    if (kind !== "tool") plan.setEdge(source, target, { width: 60, labelpos: "c" }, `${at}`);
  }
  dagre.layout(plan);

  const toolsLeft = (plan.graph().width ?? 0) + PADDING;
  const toolTop = (place: number) => PADDING + place * (TOOL.height + TOOL_GAP);
  const width = tools.length ? toolsLeft + TOOL.width + PADDING : (plan.graph().width ?? 0);
  const height = TITLE + Math.max(plan.graph().height ?? 0, toolTop(tools.length) + PADDING);
  const frame: FrameNode = {
    id: graph.id,
    type: "frame",
    position: { x: left, y: 0 },
    width,
    height,
    data: { graph },
    selectable: false,
  };

  const steps = graph.boxes.map((box): StepNode => {
    const centre = plan.node(box.name);
    const place = isTool(box)
      ? { ...TOOL, position: { x: toolsLeft, y: TITLE + toolTop(tools.indexOf(box)) } }
      : { ...STEP, position: { x: centre.x - STEP.width / 2, y: TITLE + centre.y - STEP.height / 2 } };
    return { id: idOf(box.name), type: "step", parentId: graph.id, data: { box, graph, isEditable }, ...place };
  });

  const edges = graph.arrows.map(({ source, target, kind, label, difference }, at): Edge => {
    const animated = graph.boxes.some((box) => box.name === target && box.state === "running");
    const edge = {
      id: `${graph.id}/${at}`,
      source: idOf(source),
      target: idOf(target),
      className: `${kind} ${difference ?? ""}`,
      animated,
    };
    if (kind === "tool") return { ...edge, sourceHandle: "side" };
    const points: XYPosition[] = plan.edge(source, target, `${at}`).points;
    const bends = points.slice(1, -1).map(({ x, y }) => ({ x: left + x, y: TITLE + y }));
    return {
      ...edge,
      type: "routed",
      data: { bends },
      label: label || LABELS[kind],
      markerEnd: { type: MarkerType.ArrowClosed },
    };
  });
  if (graph.spawned_by) {
    edges.push({
      id: `spawn/${graph.id}`,
      source: graph.spawned_by,
      sourceHandle: "side",
      target: graph.id,
      className: "body",
    });
  }
  return { nodes: [frame, ...steps], edges, width };
}
