export { HoldallError } from "./errors.js";
export { Holdall } from "./holdall.js";
export { formatBytes, messageProblem } from "./limits.js";
export { filesFrom } from "./picking.js";
