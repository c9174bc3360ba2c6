export { Chat } from "./chat/Chat";
