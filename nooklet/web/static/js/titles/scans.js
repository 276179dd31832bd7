// How each destination's scan stands, and the Scan button.
import { api } from "../lib/api.js";
import { byId, h, icon, setText, show } from "../lib/dom.js";
import { onPress } from "../lib/feedback.js";
import { count, dotted, moment, size, unbroken } from "../lib/format.js";
import { confirmThen } from "../lib/forms.js";
import { onActions, patch } from "../lib/patch.js";
import { button } from "./parts.js";

const scan = async (order) => showScans((await api("POST", "/api/library/scans", order)).items);
let isAdmin = false;

function line({ name, files, bytes, running, scanned_at }) {
  const when = running ? "scanning…" : scanned_at ? `scanned ${unbroken(moment(scanned_at))}` : "not scanned yet";
  return h("li", {}, h("strong", {}, name), " ", dotted(count(files, "video"), bytes && size(bytes), when));
}

const trouble = ({ destination_id: id, name, trouble, looks_emptied }) =>
  h("div", { class: "notice trouble", "data-tone": "warn", "data-key": id, role: "alert" },
    icon("alert"),
    h("p", {}, h("strong", {}, `${name} could not be scanned in full.`), ` ${trouble} Its videos still count as owned.`),
    looks_emptied && isAdmin && button("emptied", { id, name }, "I emptied it"));

export function showScans(scans) {
  const troubled = scans.filter((each) => each.trouble);
  patch(byId("scans"), scans.map(line));
  patch(byId("troubles"), troubled.map(trouble));
  show(byId("troubles"), troubled.length);
  setText(byId("scan").querySelector("span"), scans.some((each) => each.running) ? "Scanning…" : "Scan");
}

export function startScans(first) {
  isAdmin = first.is_admin;
  showScans(first.scans);
  onPress(byId("scan"), () => scan({}));
  onActions(byId("troubles"), {
    emptied({ id, name }) {
      const text = "Nooklet treats the videos that are no longer there as deleted, and fetches them again only when you ask. If a drive is only unmounted, mount it instead.";
      confirmThen(`Was ${name} emptied or replaced on purpose?`, text, "Forget its videos", () => scan({ destination_id: Number(id), emptied: true }));
    },
  });
}
