import { defineBatchHandler, Failure, type Message, type Outcome, type Output, Reject } from "wasmill";

export default defineBatchHandler({
  settings: { currency: "string" },

  // This gives an outcome for each message, in order. To answer for all of them at once, return nothing
  // (done, with no outputs) or throw a failure, as in `throw new Unavailable("the database is down")`.
  handleBatch(messages, settings): Outcome[] {
    return messages.map((message) => {
      try {
        return price(message, settings.currency);
      } catch (error) {
        if (error instanceof Failure) return error;
        throw error;
      }
    });
  },
});

function price(message: Message, currency: string): Output {
  if (message.isTombstone) return message.toOutput();

  // The shape gives `order` its type. A value that does not fit is rejected.
  const order = message.json({ id: "integer", quantity: "integer", price: "integer" });
  if (order.quantity < 1) throw new Reject("the quantity must be at least 1");

  const total = order.quantity * order.price;
  return message.toOutput({ json: { id: order.id, total, currency } });
}
