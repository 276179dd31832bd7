import { api } from "../lib/api.js";
import { byId, h, pageData, setText, show } from "../lib/dom.js";
import { listen } from "../lib/feed.js";
import { notice, onPress, toast } from "../lib/feedback.js";
import { count, dotted, moment, size } from "../lib/format.js";
import { fill, onSubmit } from "../lib/forms.js";
import { paged } from "../lib/pager.js";
import { confirmDeletion, confirmDeletionOfAll } from "../lib/quarantine.js";
import { badge } from "../settings/collection.js";

const OUTCOMES = {
  removed: ["Removed", "good"],
  quarantined: ["Quarantined", "warn"],
  proven: ["Would be removed", "accent"],
  corrupt: ["Would be quarantined", "warn"],
  kept: ["Kept", ""],
};
const first = pageData();
const form = byId("settings");
const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);
const folderOf = (path) => path.slice(0, path.lastIndexOf("/"));
let lastAt = first.state.last_round?.at;

function fileRow(path, facts, side, ...sentences) {
  const text = h("div", { class: "row-text" }, h("h3", {}, nameOf(path)), h("p", { class: "muted small" }, dotted(folderOf(path), ...facts)));
  return h("li", { class: "row wraps" }, h("div", { class: "row-head" }, text, side), sentences.filter(Boolean).map((each) => h("p", { class: "small" }, each)));
}

const findingRow = ({ path, outcome, reason }) => fileRow(path, [], badge(...OUTCOMES[outcome]), reason);
const receiptRow = (receipt) => fileRow(receipt.source, [size(receipt.size), moment(receipt.at)], null, receipt.reason);

function quarantineRow({ id, source, size: bytes, reason, at, replacement }) {
  const restore = onPress(h("button", { class: "button", "aria-label": `Restore ${nameOf(source)}` }, "Restore"), async () => {
    await api("POST", `/api/quarantine/${encodeURIComponent(id)}/restore`);
    toast(`${nameOf(source)} is restored.`);
    await reloadQuarantine();
  });
  const remove = onPress(h("button", { class: "button quiet", "aria-label": `Delete ${nameOf(source)}` }, "Delete"), () => confirmDeletion(id, nameOf(source), reloadQuarantine));
  return fileRow(source, [size(bytes), moment(at)], h("div", { class: "cluster" }, restore, remove), reason, replacement);
}

function showTotals({ total, bytes, expiry_days: days }) {
  setText(byId("held"), dotted(total && count(total, "file"), total && size(bytes), days ? `Each is deleted after ${count(days, "day")}.` : "Nothing expires."));
  show(byId("deletions"), total);
}

function showSettings({ folders, libraries, settle, applies }) {
  fill(form, { folders: folders.join("\n"), libraries: libraries.join("\n"), settle: settle / 60, applies });
}

function showState({ settings, last_round: last, counts, is_running: isRunning, next_at: nextAt }) {
  const tally = Object.entries(OUTCOMES).filter(([outcome]) => counts[outcome]).map(([outcome, [word]]) => `${counts[outcome]} ${word.toLowerCase()}`);
  const next = isRunning ? "Cleanup is running" : nextAt && `Next at ${moment(nextAt)}`;
  setText(byId("summary"), dotted(last && moment(last.at), tally.join(", "), next) || "Cleanup has not run yet.");
  byId("start").disabled = isRunning || !settings.folders.length;
  byId("trouble").replaceChildren(last?.trouble ? notice("bad", null, last.trouble) : "");
  show(byId("trouble"), last?.trouble);
  if (last?.at !== lastAt) for (const reload of [reloadFindings, reloadQuarantine, reloadReceipts]) reload();
  lastAt = last?.at;
}

const list = (name, path, toRow, onLoad) => paged(name, path, toRow, first[name], first.page_size, onLoad);
const reloadFindings = list("findings", "/api/cleanup/findings", findingRow);
const reloadQuarantine = list("quarantine", "/api/quarantine", quarantineRow, showTotals);
const reloadReceipts = list("receipts", "/api/cleanup/receipts", receiptRow);

onSubmit(form, async ({ folders, libraries, settle, applies }) => {
  const change = { folders: folders.split("\n"), libraries: libraries.split("\n"), settle: Math.round(settle * 60), applies };
  showSettings((await api("PATCH", "/api/cleanup", change)).settings);
  toast("Saved.");
});
onPress(byId("start"), async () => {
  await api("POST", "/api/cleanup/rounds");
  toast("Cleanup has started.");
});
onPress(byId("delete-replaced"), () => confirmDeletionOfAll("all replaced videos", { replaced: true }, reloadQuarantine));
onPress(byId("delete-all"), () => confirmDeletionOfAll("everything in this list", {}, reloadQuarantine));
setText(byId("folder"), first.quarantine.folder);
showSettings(first.state.settings);
showState(first.state);
listen("/ws/cleanup", showState);
