// Does what the message's key says.
import { count, defineHandler, log, type Outputs, Reject, Retry, Unavailable } from "wasmill";

// Unlike `keyText`, this lets a binary key through, to be echoed.
const lossy = new TextDecoder();

export default defineHandler({
  settings: { greeting: "string", limit: "integer" },

  handle(message, { greeting, limit }): Outputs {
    switch (message.key && lossy.decode(message.key)) {
      case "meta": {
        const { topic, partition, offset, timestamp, attempt } = message;
        return { value: `${topic} ${partition} ${offset} ${timestamp ?? "none"} ${attempt}` };
      }
      case "settings":
        return { value: `${greeting} ${limit}` };
      case "none":
        return [];
      case "several":
        return [{ value: "1" }, { value: "2", topic: "other", partition: 3, timestamp: 1700000000123 }, { value: null }];
      case "retry":
        throw new Retry("try again");
      case "retry-after":
        throw new Retry("later", { afterMs: 1500 });
      case "reject":
        throw new Reject("never");
      case "unavailable":
        throw new Unavailable("down", { afterMs: 250 });
      case "stamp":
        return message.toOutput({ json: { ...message.json({}), z: true } });
      case "crash":
        throw new Error("something broke");
      case "host":
        log.warn("hello from the handler");
        count("things", 2);
        return;
      default:
        return message.toOutput();
    }
  },
});
