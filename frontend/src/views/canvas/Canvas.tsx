import "../../styles/canvas.css";
import { useParam } from "../../ui/hooks";
import { Editor } from "./editor/Editor";
import { Viewer } from "./Viewer";

export default function Canvas() {
  const [edited] = useParam("edit");
  return edited ? <Editor key={edited} id={edited} /> : <Viewer />;
}
