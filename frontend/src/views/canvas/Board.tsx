import {
  Background,
  BaseEdge,
  Controls,
  type EdgeProps,
  Handle,
  type NodeProps,
  Position,
  ReactFlow,
  useReactFlow,
  useViewportStore,
} from "@xyflow/react";
import "@xyflow/react/dist/base.css";
import { useEffect, useMemo, useState } from "react";
import type { Graph } from "../../api/schema";
import "../../styles/canvas.css";
import { Badge, toneOf } from "../../ui/basics";
import { type FrameNode, isTool, layOut, type RoutedEdge, type StepNode } from "./layout";

const KINDS = { main: "Main workflow", saved: "Saved", draft: "Built by the agent", child: "Child run" };
const FIT = { maxZoom: 1.1, padding: "20px" as const };

type Props = {
  graphs: Graph[];
  canEdit: boolean;
  onOpen: (step: StepNode["data"]) => void;
  onConnect: (from: StepNode["data"], to: string) => void;
};

export function Board({ graphs, canEdit, onOpen, onConnect }: Props) {
  const { nodes, edges } = useMemo(() => layOut(graphs, canEdit), [graphs, canEdit]);
  const [wasMoved, setMoved] = useState(false);
  const step = (id: string) => nodes.find((node): node is StepNode => node.id === id && node.type === "step")?.data;
  const open = (id: string) => {
    const found = step(id);
    if (found && isStep(found.box.type)) onOpen(found);
  };
  return (
    <div className="board">
      <ReactFlow
        nodes={nodes}
        edges={edges}
        nodeTypes={NODE_TYPES}
        edgeTypes={EDGE_TYPES}
        nodesFocusable={false}
        fitView
        fitViewOptions={FIT}
        minZoom={0.1}
        onMoveEnd={(event) => event && setMoved(true)}
        nodesDraggable={false}
        edgesFocusable={false}
        onNodeClick={(_, node) => open(node.id)}
        onEdgeClick={(_, edge) => open(edge.source)}
        isValidConnection={({ source, target }) => source !== target && step(source)?.graph === step(target)?.graph}
        onConnect={({ source, target }) => {
          const [from, to] = [step(source), step(target)];
          if (from && to) onConnect(from, to.box.name);
        }}
      >
        <Background gap={20} />
        <Controls
          onZoomIn={() => setMoved(true)}
          onZoomOut={() => setMoved(true)}
          onFitView={() => setMoved(false)}
          showInteractive={false}
          fitViewOptions={FIT}
        />
        {!wasMoved && <Refit shape={nodes.map((node) => node.id).join()} />}
      </ReactFlow>
    </div>
  );
}

const isStep = (type: string) => !["end", "capability"].includes(type);

function Refit({ shape }: { shape: string }) {
  const { fitView } = useReactFlow();
  const size = useViewportStore((state) => state.width * state.height);
  useEffect(() => {
    if (shape && size) void fitView(FIT);
  }, [shape, size, fitView]);
  return null;
}

function Step({ data: { box, isEditable } }: NodeProps<StepNode>) {
  const word = box.difference ?? box.state;
  const Body = isStep(box.type) ? "button" : "div";
  return (
    <>
      <Body
        className={`step ${isTool(box) ? "capability" : ""} ${toneOf(word ?? "")}`}
        data-step={box.name}
        data-state={word}
      >
        <span className="row spread">
          <b className="line">{box.name.replace(/^tool:/, "")}</b>
          {word && <Badge of={word} />}
        </span>
        {isStep(box.type) && (
          <span className="quiet line">{box.type + (box.fields.protected ? " · protected" : "")}</span>
        )}
      </Body>
      <Handle
        type="target"
        position={isTool(box) ? Position.Left : Position.Top}
        isConnectable={isEditable && !isTool(box)}
        isConnectableStart={false}
      />
      <Handle type="source" position={Position.Bottom} isConnectable={isEditable && isStep(box.type)} />
      <Handle type="source" id="side" position={Position.Right} isConnectable={false} />
    </>
  );
}

/** It follows the layout's bends, so that it goes round the steps in its way. */
function Routed({ sourceX, sourceY, targetX, targetY, data, label, markerEnd }: EdgeProps<RoutedEdge>) {
  const points = [{ x: sourceX, y: sourceY }, ...(data?.bends ?? []), { x: targetX, y: targetY }];
  const curves = points.map((to, at) => {
    const from = points[at - 1];
    return from
      ? `C${from.x} ${(from.y + to.y) / 2} ${to.x} ${(from.y + to.y) / 2} ${to.x} ${to.y}`
      : `M${to.x} ${to.y}`;
  });
  const middle = points[Math.floor(points.length / 2)];
  return <BaseEdge path={curves.join("")} label={label} labelX={middle?.x} labelY={middle?.y} markerEnd={markerEnd} />;
}

function Frame({ data: { graph } }: NodeProps<FrameNode>) {
  return (
    <div className="frame">
      <Handle type="target" position={Position.Left} isConnectable={false} />
      <div className="line" title={graph.name ?? undefined}>
        <span className="quiet">{KINDS[graph.kind]}</span> {graph.name}
      </div>
    </div>
  );
}

const NODE_TYPES = { step: Step, frame: Frame };
const EDGE_TYPES = { routed: Routed };
