// The value is a list of commands, joined by `;`. Those that read something have an output each.
import { cancelTimer, defineHandler, messageClock, Reject, Store, Table, wallClock } from "wasmill";

const A = new Store("a");

function shown(value: Uint8Array | undefined): string {
  return value === undefined ? "none" : `some:${new TextDecoder().decode(value)}`;
}

function time(text: string): number {
  if (!/^[+-]?\d+$/.test(text)) throw new Reject("not a time");
  return Number(text);
}

function obey(command: string): string | void {
  const [verb, ...words] = command.split(" ");
  const [first, second, third = ""] = words;
  switch (`${verb}/${words.length}`) {
    case "get/2":
      return shown(new Store(first).get(second));
    case "lookup/2":
      return shown(new Table(first).get(second));
    case "now/0":
      return `wall ${wallClock.now()} message ${messageClock.now()}`;
    case "put/2":
    case "put/3":
      return new Store(first).set(second, third);
    case "delete/2":
      return new Store(first).delete(second);
    case "wall/2":
      return wallClock.setTimer(first, time(second));
    case "time/2":
      return messageClock.setTimer(first, time(second));
    case "cancel/1":
      return cancelTimer(first);
    default:
      throw new Reject("as asked");
  }
}

export default defineHandler({
  handle(message) {
    const texts = message.text().split(";").map(obey);
    return texts.flatMap((value) => (typeof value === "string" ? { value } : []));
  },

  onTimer(timer) {
    if (timer.name === "bad") throw new Reject("as asked");
    return timer.toOutput({ value: `${timer.name}@${timer.at} ${shown(A.get("n"))}` });
  },
});
