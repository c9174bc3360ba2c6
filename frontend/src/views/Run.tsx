export { Run } from "./runs/Run";
