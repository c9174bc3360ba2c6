export { Runs } from "./runs/Runs";
