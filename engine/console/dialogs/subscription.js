// Forgetting a subscription.

import { path, request } from "../lib/api.js";
import { href, route } from "../lib/route.js";
import { changeDialog } from "./change.js";

/** @param {string} subscription */
export function forget(subscription) {
  changeDialog(`Forget ${subscription}`, "Health", () => ({
    effect: `${subscription} is no longer listed, so nothing will show that its consumer lag grows. Its offsets and pauses stay, and it comes back with any node that has it in its config.`,
    confirm: "Forget",
    dangerous: true,
    async write() {
      await request("DELETE", path`api/v1/subscriptions/${subscription}`);
      if (route.page === "health" && route.item === subscription) location.replace(href("health"));
    },
  }));
}
