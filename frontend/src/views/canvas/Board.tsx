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
import { createContext, use, useEffect, useMemo, useState } from "react";
import type { Graph } from "../../api/schema";
import { Badge, toneOf } from "../../ui/basics";
import { type FrameNode, isTool, layOut, type RoutedEdge, type StepNode } from "./layout";

const KINDS = { main: "Main workflow", saved: "Saved", draft: "Built by the agent", child: "Child run" };
const FIT = { maxZoom: 1.1, padding: "20px" as const };

type Picked = StepNode["data"] & { id: string };

type Props = {
  graphs: Graph[];
  /** A step's id is `graph/step`. */
  selected?: string;
  onSelect: (step: Picked) => void;
  editing?: {
    /** By step. */
    faults: Map<string | null, string>;
    onConnect: (from: string, to: string) => void;
    canConnect: (from: string, to: string) => boolean;
    onAddAfter: (step: string) => void;
  };
};

const Shared = createContext<Pick<Props, "selected" | "editing">>({});

export function Board({ graphs, selected, onSelect, editing }: Props) {
  const { nodes, edges } = useMemo(() => layOut(graphs), [graphs]);
  const [wasMoved, setMoved] = useState(false);
  const step = (id: string) => nodes.find((node): node is StepNode => node.id === id && node.type === "step")?.data;
  const name = (id: string) => step(id)?.box.name ?? "";
  const open = (id: string) => {
    const found = step(id);
    if (found && isStep(found.box.type)) onSelect({ ...found, id });
  };
  return (
    <div className="board">
      <Shared value={{ selected, editing }}>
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
          deleteKeyCode={null}
          connectionRadius={60}
          isValidConnection={({ source, target }) => !!editing?.canConnect(name(source), name(target))}
          onConnect={({ source, target }) => editing?.onConnect(name(source), name(target))}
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
      </Shared>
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

function Step({ id, data: { box, graph } }: NodeProps<StepNode>) {
  const { selected, editing } = use(Shared);
  const [isEditable, fault] = [!!editing, editing?.faults.get(box.name)];
  const word = fault ? "to fix" : (box.difference ?? box.state);
  const tone = fault ? "failed" : (word ?? "");
  const chooses = graph.arrows.some((arrow) => arrow.source === box.name && arrow.kind === "case");
  const detail = [box.type, box.fields.tool ?? box.fields.workflow, box.fields.protected && "protected"];
  const Body = isStep(box.type) ? "button" : "div";
  return (
    <>
      <Body
        className={`step ${isTool(box) ? "capability" : ""} ${toneOf(tone)}`}
        aria-current={id === selected}
        title={fault}
        data-step={box.name}
        data-state={word}
      >
        <span className="row spread">
          <b className="line">{box.name.replace(/^tool:/, "")}</b>
          {word && <Badge of={tone}>{word}</Badge>}
        </span>
        {isStep(box.type) && <span className="quiet line">{detail.filter(Boolean).join(" · ")}</span>}
      </Body>
      {editing && isStep(box.type) && !chooses && (
        <button
          type="button"
          className="add-after"
          tabIndex={-1}
          aria-label={`Add a step after ${box.name}`}
          onClick={(event) => {
            event.stopPropagation();
            editing.onAddAfter(box.name);
          }}
        >
          +
        </button>
      )}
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
