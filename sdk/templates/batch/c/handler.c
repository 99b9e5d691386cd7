#include <wasmill.h>

static wm_bytes currency;

wm_result wm_init(const wm_json *settings) {
    if (!wm_json_string(wm_json_get(settings, "currency"), &currency)) return wm_reject("currency must be a string");
    return wm_done();
}

// This makes a new value. To change a few fields and keep the rest, wm_message_view is faster.
static wm_result price_order(const wm_message *message) {
    if (!message->value.data) { // A tombstone passes through.
        wm_emit(wm_output_from(message, message->value));
        return wm_done();
    }
    const wm_json *order;
    int64_t quantity, price, total;
    WM_TRY(wm_message_json(message, &order));
    if (!wm_json_int(wm_json_get(order, "quantity"), &quantity) || quantity < 1) return wm_reject("quantity must be 1 or more");
    if (!wm_json_int(wm_json_get(order, "price"), &price)) return wm_reject("price must be an integer");
    if (__builtin_mul_overflow(quantity, price, &total)) return wm_reject("the total is too large");

    wm_writer out = {0};
    wm_write_object(&out, NULL);
    wm_write_json(&out, "id", wm_json_get(order, "id"));
    wm_write_int(&out, "total", total);
    wm_write_string(&out, "currency", currency);
    wm_write_end(&out);
    wm_emit(wm_output_from(message, wm_written(&out)));
    return wm_done();
}

// To answer for all messages at once, add no results, and return wm_done() or a failure such as
// wm_unavailable("the database is down").
static wm_result handle_batch(const wm_message *messages, size_t count) {
    for (size_t i = 0; i < count; i++) {
        wm_add_result(price_order(&messages[i])); // With the outputs that it emitted.
    }
    return wm_results();
}

WM_BATCH_HANDLER(handle_batch);
