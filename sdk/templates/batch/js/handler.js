import { defineBatchHandler, Failure, Reject } from "wasmill";

export default defineBatchHandler({
  settings: { currency: "string" },

  // This gives an outcome for each message, in order. To answer for all of them at once, return nothing
  // (done, with no outputs) or throw a failure, as in `throw new Unavailable("the database is down")`.
  handleBatch(messages, settings) {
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

/**
 * @param {import("wasmill").Message} message
 * @param {string} currency
 */
function price(message, currency) {
  if (message.isTombstone) return message.toOutput();

  // A value that is not JSON of this shape is rejected.
  const order = message.json({ id: "integer", quantity: "integer", price: "integer" });
  if (order.quantity < 1) throw new Reject("the quantity must be at least 1");

  const total = order.quantity * order.price;
  return message.toOutput({ json: { id: order.id, total, currency } });
}
