export { Failure, Reject, Retry, Unavailable } from "./failure.js";
export { defineBatchHandler, defineHandler } from "./handler.js";
export { count, log } from "./host.js";
export { ensureOk, retryAfterMs } from "./http.js";
export { Message } from "./message.js";
export { cancelTimer, messageClock, Store, Table, wallClock } from "./state.js";
