import { Background, Controls, Handle, type NodeProps, Position, ReactFlow, useReactFlow } from "@xyflow/react";
import "@xyflow/react/dist/base.css";
import { useEffect, useMemo } from "react";
import type { Graph } from "../../api/schema";
import "../../styles/canvas.css";
import { Badge, toneOf } from "../../ui/basics";
import { type FrameNode, layOut, type StepNode } from "./layout";

const KINDS = { main: "Main workflow", saved: "Saved", draft: "Built by the agent", child: "Child run" };
const FIT = { maxZoom: 1.1, padding: 0.12 };

type Props = {
  graphs: Graph[];
  canEdit: boolean;
  onOpen: (step: StepNode["data"]) => void;
  onConnect: (from: StepNode["data"], to: string) => void;
};

export function Board({ graphs, canEdit, onOpen, onConnect }: Props) {
  const { nodes, edges } = useMemo(() => layOut(graphs, canEdit), [graphs, canEdit]);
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
        fitView
        fitViewOptions={FIT}
        minZoom={0.1}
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
        <Controls showInteractive={false} fitViewOptions={FIT} />
        <Refit shape={nodes.map((node) => node.id).join()} />
      </ReactFlow>
    </div>
  );
}

const isStep = (type: string) => !["end", "capability"].includes(type);

function Refit({ shape }: { shape: string }) {
  const { fitView } = useReactFlow();
  useEffect(() => {
    if (shape) void fitView(FIT);
  }, [shape, fitView]);
  return null;
}

function Step({ data: { box, isEditable } }: NodeProps<StepNode>) {
  const word = box.difference ?? box.state;
  const Body = isStep(box.type) ? "button" : "div";
  const kind =
    box.type === "capability"
      ? "tool it may call"
      : [box.type, box.fields.protected && "protected"].filter(Boolean).join(" · ");
  return (
    <>
      <Handle
        type="target"
        position={Position.Top}
        isConnectable={isEditable && box.type !== "capability"}
        isConnectableStart={false}
      />
      <Body
        className={`step ${box.type === "capability" ? "capability" : ""} ${toneOf(word ?? "")}`}
        data-step={box.name}
        data-state={word}
      >
        <b>{box.name.replace(/^tool:/, "")}</b>
        <span className="row spread">
          <span className="quiet line">{box.type !== "end" && kind}</span>
          {word && <Badge of={word} />}
        </span>
      </Body>
      <Handle type="source" position={Position.Bottom} isConnectable={isEditable && isStep(box.type)} />
      <Handle type="source" id="side" position={Position.Right} isConnectable={false} />
    </>
  );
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
