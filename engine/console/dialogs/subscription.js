// Rolling a subscription back, and forgetting one.

import { path, request } from "../lib/api.js";
import { href, route } from "../lib/route.js";
import { changeDialog } from "./change.js";
import { commandDialog } from "./command.js";

/** @param {string} subscription */
export function rollback(subscription) {
  commandDialog(`Roll back ${subscription}`, () => ({
    actions: [{ kind: "rollback", subscription }],
    effect:
      "Every node switches to the handler's previous version, between two messages, and refuses the present one from then on. A node that knows no earlier version says so.",
    confirm: "Roll back",
    dangerous: true,
  }));
}

/** @param {string} subscription */
export function forget(subscription) {
  changeDialog(`Forget ${subscription}`, "Health", () => ({
    effect: `${subscription} is no longer listed, so nothing will show that its lag grows. Its offsets and pauses stay, and it comes back with any node that has it in its config.`,
    confirm: "Forget",
    dangerous: true,
    async write() {
      await request("DELETE", path`api/v1/subscriptions/${subscription}`);
      if (route.page === "health" && route.item === subscription) location.replace(href("health"));
    },
  }));
}
