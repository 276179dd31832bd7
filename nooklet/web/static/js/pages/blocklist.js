import { api, base } from "../lib/api.js";
import { byId, h, pageData } from "../lib/dom.js";
import { onPress, toast } from "../lib/feedback.js";
import { dotted, moment } from "../lib/format.js";
import { confirmThen } from "../lib/forms.js";
import { paged } from "../lib/pager.js";
import { badge } from "../settings/collection.js";

const BLOCKLIST = "/api/blocklist";
const KINDS = {
  wrong_content: "Wrong content",
  wrong_length: "Wrong length",
  cut_short: "Cut short",
  lesser: "Less than it claimed",
  bad_copy: "Bad copy",
};
const { entries, page_size: pageSize, is_admin: isAdmin } = pageData();

function row(entry) {
  async function unblock() {
    await api("DELETE", `${BLOCKLIST}/${entry.id}`);
    toast("A new request may take it again.");
    await reload();
  }

  return h("li", { class: "row" },
    h("div", { class: "row-head" },
      h("div", { class: "row-text" },
        h("div", { class: "cluster" }, h("h3", {}, entry.name), badge(KINDS[entry.kind], "warn")),
        h("p", { class: "small" }, entry.reason),
        h("p", { class: "muted small" },
          entry.label && [h("a", { href: `${base}/titles/${entry.title_id}` }, entry.label), " · "],
          dotted(isAdmin && entry.owner, moment(entry.at)))),
      h("div", { class: "cluster" },
        onPress(h("button", { type: "button", class: "button", "aria-label": `Unblock ${entry.name}` }, "Unblock"), unblock))));
}

const reload = paged("entries", BLOCKLIST, row, entries, pageSize);

byId("clear").onclick = () =>
  confirmThen("Clear the blocklist?", "New requests may fetch these releases again.", "Clear", async () => {
    await api("DELETE", BLOCKLIST);
    await reload();
  });
