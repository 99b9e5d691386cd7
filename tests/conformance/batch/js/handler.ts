// Does what the values of the batch say.
import { defineBatchHandler, type Failure, type Outcomes, Reject, Retry, Unavailable } from "wasmill";

const FAILURES = new Map<string, new (reason: string) => Failure>([
  ["reject", Reject],
  ["retry", Retry],
  ["unavailable", Unavailable],
]);

export default defineBatchHandler({
  handleBatch(messages): Outcomes {
    const values = messages.map((message) => message.text());
    const size = values.length;
    if (values.includes("crash")) throw new Error("something broke");
    for (const [name, Kind] of FAILURES) {
      if (values.includes(`${name}-all`)) throw new Kind(`all of ${size}`);
    }
    if (values.includes("short")) return values.slice(1).map(() => []);
    if (values.every((value) => value === "quiet")) return;
    return values.map((value, index) => {
      const Kind = FAILURES.get(value);
      return Kind ? new Kind("as asked") : { value: `${value} ${index}/${size}` };
    });
  },
});
