import dagre from "@dagrejs/dagre";
import { type Edge, MarkerType, type Node, type XYPosition } from "@xyflow/react";
import type { Box, Graph } from "../../api/schema";

const STEP = { width: 190, height: 58 };
const TOOL = { width: 230, height: 30 };
const [PADDING, TITLE, GAP, TOOL_GAP] = [24, 28, 56, 8];
const LABELS: Record<string, string> = { failure: "on failure", body: "runs" };

export type StepNode = Node<{ box: Box; graph: Graph }, "step">;
export type FrameNode = Node<{ graph: Graph }, "frame">;
export type RoutedEdge = Edge<{ bends: XYPosition[] }, "routed">;

export const isTool = (box: Box) => box.type === "capability";

/** Each workflow has a frame of its own. The first stands on the left, and the rest fill rows beside it. */
export function layOut(graphs: Graph[]) {
  const nodes: (StepNode | FrameNode)[] = [];
  const edges: Edge[] = [];
  const inARow = Math.ceil(Math.sqrt(graphs.length - 1));
  let [margin, x, y, tallest] = [0, 0, 0, 0];
  for (const [at, graph] of graphs.entries()) {
    if (at > 1 && (at - 1) % inARow === 0) [x, y, tallest] = [margin, y + tallest + GAP, 0];
    const frame = layOutFrame(graph, { x, y });
    nodes.push(...frame.nodes);
    edges.push(...frame.edges);
    x += frame.width + GAP;
    if (at === 0) margin = x;
    else tallest = Math.max(tallest, frame.height);
  }
  // Unless it is told their sizes, React Flow measures new nodes again, and meanwhile drops their arrows and any drag.
  for (const node of nodes) node.measured = { width: node.width, height: node.height };
  return { nodes, edges };
}

/** The steps run from top to bottom, with the tools in a column beside them. */
function layOutFrame(graph: Graph, corner: XYPosition) {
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
    position: corner,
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
    return { id: idOf(box.name), type: "step", parentId: graph.id, data: { box, graph }, ...place };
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
    const bends = points.slice(1, -1).map(({ x, y }) => ({ x: corner.x + x, y: corner.y + TITLE + y }));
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
      className: "tool",
    });
  }
  return { nodes: [frame, ...steps], edges, width, height };
}
