export { Memory } from "./memory/Memory";
