// Picks the page for the address, and draws it in the frame.

import { closeDialog, dialogView, presentDialog } from "./dialogs/dialog.js";
import { session, status } from "./lib/cluster.js";
import { h, onRedraw, redraw, render } from "./lib/dom.js";
import { sweep } from "./lib/feeds.js";
import { route } from "./lib/route.js";
import { theme } from "./lib/storage.js";
import { commandsPage } from "./pages/commands.js";
import { constraintsPage } from "./pages/constraints.js";
import { controlsPage } from "./pages/controls.js";
import { handlersPage } from "./pages/handlers/page.js";
import { healthPage } from "./pages/health.js";
import { lettersPage } from "./pages/letters/page.js";
import { messagesPage } from "./pages/messages/page.js";
import { overviewPage } from "./pages/overview.js";
import { signInPage } from "./pages/sign-in.js";
import { frame } from "./parts/frame.js";
import { empty, heading, loaded } from "./parts/widgets.js";

/** @type {import("./parts/frame.js").Page[]} */
const PAGES = [
  { path: "", name: "Overview", view: overviewPage, icon: "M3 12h4l3-8 4 16 3-8h4" },
  { path: "health", name: "Health", view: healthPage, icon: "M4 6h16M4 12h10M4 18h13" },
  { path: "controls", name: "Controls", view: controlsPage, icon: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.1M8 17h.1" },
  { path: "commands", name: "Commands", view: commandsPage, icon: "M5 7l5 5-5 5M13 18h7" },
  {
    path: "handlers",
    name: "Handlers",
    view: handlersPage,
    icon: "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
  },
  { path: "messages", name: "Messages", view: messagesPage, icon: "M4 5h16v11H10l-4 4v-4H4zM8 9h8M8 12h5" },
  { path: "dead-letters", name: "Dead letters", view: lettersPage, icon: "M3 5h18v14H3zM3 6l9 7 9-7" },
  { path: "constraints", name: "Constraints", view: constraintsPage, icon: "M4 8h16M4 16h16M9 5v6M15 13v6" },
];

const root = /** @type {HTMLElement} */ (document.getElementById("app"));
/** @type {string | undefined} */
let shown;

function content() {
  const page = PAGES.find((page) => page.path === route.page);
  const [own, cluster] = [session(), status()];
  document.title = [route.item, page?.name, own.data?.cluster ?? "wasmill"].filter(Boolean).join(" · ");
  if ([own, cluster].some((feed) => feed.error?.status === 401)) {
    closeDialog();
    return signInPage();
  }
  if (!own.data || !cluster.data)
    return h(
      "main.alone",
      null,
      loaded({ at: 0, error: own.error ?? cluster.error }, "the cluster", () => null),
    );
  const body = page?.view(cluster.data, route.item) ?? [
    heading("Not found", ""),
    empty("The console has no such page"),
  ];
  return [frame(PAGES, own.data, cluster.data, body), dialogView()];
}

onRedraw(() => {
  document.documentElement.dataset.theme = theme.get();
  render(content(), root);
  presentDialog();
  sweep();
  const address = `${route.page}/${route.item}`;
  if (shown !== undefined && shown !== address) {
    scrollTo(0, 0);
    document.querySelector("main")?.focus({ preventScroll: true });
  }
  shown = address;
});

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && !document.activeElement?.closest("input, select, dialog")) {
    event.preventDefault();
    search.focus();
  }
});

redraw();
