// The benchmark's transform, with a view: total an order and mask its email.
#include <wasmill.h>

wm_result wm_init(const wm_json *settings) {
    (void)settings;
    return wm_done();
}

static bool natural(const wm_json *number, int64_t *value) {
    return wm_json_int(number, value) && *value >= 0;
}

wm_result wm_handle(const wm_message *message) {
    wm_view *order = NULL;
    WM_TRY(wm_message_view(message, &order));
    const wm_json *items = wm_view_get(order, "items");
    if (!wm_json_is(items, WM_JSON_ARRAY)) {
        return wm_reject("not an order");
    }
    int64_t total = 0;
    for (const wm_json *item = items->first; item; item = item->next) {
        int64_t quantity = 0;
        int64_t cents = 0;
        int64_t cost = 0;
        if (!natural(wm_json_get(item, "quantity"), &quantity) || !natural(wm_json_get(item, "cents"), &cents) ||
            __builtin_mul_overflow(quantity, cents, &cost) || __builtin_add_overflow(total, cost, &total)) {
            return wm_reject("not an order");
        }
    }
    wm_view_set_string(order, "email", wm_str("***"));
    wm_view_set_int(order, "total", total);
    wm_emit(wm_output_from(message, wm_view_written(order)));
    return wm_done();
}
