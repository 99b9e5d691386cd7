// What surrounds every page: the navigation, the session, and banners on how far the data can be trusted.

import { now, status as statusFeed } from "../lib/cluster.js";
import { h, redraw } from "../lib/dom.js";
import { age, capital } from "../lib/format.js";
import { href, route } from "../lib/route.js";
import { theme, token } from "../lib/storage.js";
import { useToken } from "../pages/sign-in.js";
import { concerns } from "./concerns.js";
import { badge, button, code, notice, select } from "./widgets.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Session, Status } from "wasmill-openapi" */
/** @typedef {{ path: string, name: string, icon: string, view: (status: Status, item: string) => Child }} Page */

/** @param {Session} session @param {Status} status */
function banners(session, status) {
  const { error } = statusFeed();
  const pictureAge = age(now() - status.as_of);
  return [
    error &&
      notice(
        "bad",
        `This data is ${pictureAge} old.`,
        `${capital(error.message)}. The console keeps trying; any other node serves it too.`,
      ),
    status.stale &&
      notice(
        "bad",
        "Kafka cannot be reached.",
        status.nodes.length ? `This is the last known state, from ${pictureAge} ago.` : "No state is known yet.",
        status.control_error && ` Node ${session.node} reports: ${status.control_error}`,
      ),
    !session.commanding &&
      notice(
        "info",
        "Commanding is off.",
        `${session.node} has `,
        code("commanding.active = false"),
        ", so this console can watch, but cannot send commands or show their history.",
      ),
  ];
}

/** @param {Page[]} pages @param {Status} status */
function navigation(pages, status) {
  const urgent = concerns(status).filter((concern) => concern.tone === "bad").length;
  const links = pages.map(({ path, name, icon }) =>
    h(
      "a",
      { href: href(path), "aria-current": path === route.page ? "page" : null },
      h("svg", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: icon })),
      name,
      path === "" && urgent > 0 && h("span.badge.bad", { title: "Urgent problems" }, urgent),
    ),
  );
  return h("nav", { "aria-label": "Pages" }, links);
}

/** @param {string} name */
function chooseTheme(name) {
  theme.set(name);
  redraw();
}

/** @param {Page[]} pages @param {Session} session @param {Status} status @param {Child} body */
export function frame(pages, session, status, body) {
  const isStale = Boolean(statusFeed().error || status.stale);
  const brand = h(
    "a.brand",
    { href: href("") },
    h("img", { src: "console/icon.svg", alt: "" }),
    h("strong", null, "wasmill"),
  );
  const about = h(
    "div.session",
    null,
    h(
      "div",
      null,
      isStale ? badge("warn", "stale") : badge("running", "live"),
      " ",
      session.role === "read" && badge("read-only"),
    ),
    h("small", null, `Cluster ${session.cluster}`, h("br"), `via ${session.node} · ${session.version}`),
    select(
      [
        ["", "System theme"],
        ["light", "Light"],
        ["dark", "Dark"],
      ],
      theme.get(),
      chooseTheme,
      { "aria-label": "Theme" },
    ),
    token.get() && button("Sign out", () => useToken("")),
  );
  return h(
    "div.frame",
    null,
    button("Go to the content", () => document.querySelector("main")?.focus(), { class: "jump" }),
    h("aside", null, brand, navigation(pages, status), about),
    h(
      "main",
      { tabindex: -1 },
      h("div.banners", null, banners(session, status)),
      h("div.page", { key: `${route.page}/${route.item}` }, body),
    ),
  );
}
