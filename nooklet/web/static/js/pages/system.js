import { api } from "../lib/api.js";
import { byId, h, pageData, setText, show } from "../lib/dom.js";
import { listen } from "../lib/feed.js";
import { notice, onPress, toast } from "../lib/feedback.js";
import { count, dotted, moment } from "../lib/format.js";
import { confirmThen } from "../lib/forms.js";
import { paged } from "../lib/pager.js";
import { badge } from "../settings/collection.js";

const first = pageData();
const pageSize = first.page_size;
const LETTERS = "/api/system/dead-letters";
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const lastError = (error) => error && notice("warn", "Last error:", error);
const line = (title, ...rest) => h("div", { class: "spread" }, h("h3", {}, title), h("div", { class: "cluster small muted" }, rest));
let shown = first.system;

function showSystem(system) {
  setText(byId("about"), `Nooklet ${system.version}, running since ${moment(system.started_at)}.`);
  byId("children").replaceChildren(...system.children.map(childRow));
  byId("lanes").replaceChildren(...system.lanes.map(laneRow));
  byId("programs").replaceChildren(...system.programs.map(programRow));
  if (system.dead_letters !== shown.dead_letters) reloadLetters();
  if (system.latest_audit_id !== shown.latest_audit_id) reloadAudit();
  shown = system;
}

function childRow({ name, kind, condition, restarts, reason, last_error: error }) {
  const state = badge(capital(condition), reason ? "bad" : condition === "running" ? "good" : "warn");
  return h("li", { class: "stack tight" },
    line(name, restarts > 0 && count(restarts, "restart"), state),
    kind === "process" && h("p", { class: "hint" }, "In a process of its own"),
    reason && notice("bad", null, reason), lastError(error));
}

const laneRow = ({ name, depth, last_error: error }) =>
  h("li", { class: "stack tight" }, line(name, depth ? badge(`${depth} waiting`, "accent") : "Empty"), lastError(error));

const programRow = ({ name, purpose, path }) =>
  h("li", { title: path }, line(name, path ? badge("Found", "good") : badge("Missing", "bad")), h("p", { class: "hint" }, capital(purpose)));

function letterRow(letter) {
  const settle = async (method, path, message) => {
    await api(method, `${LETTERS}/${letter.id}${path}`);
    toast(message);
    await reloadLetters();
  };
  const discard = () =>
    confirmThen("Discard this message?", "The work that it asks for will not be done.", "Discard", () => settle("DELETE", "", "Discarded."));
  const text = h("div", { class: "row-text" },
    h("h3", {}, `${letter.kind} for ${letter.lane}`),
    h("p", { class: "muted small" }, dotted(count(letter.attempts, "attempt"), moment(letter.died_at))));
  const buttons = h("div", { class: "cluster" },
    onPress(h("button", { class: "button" }, "Retry"), () => settle("POST", "/retry", "The message will be tried again.")),
    onPress(h("button", { class: "button quiet" }, "Discard"), discard));
  return h("li", { class: "row" }, h("div", { class: "row-head" }, text, buttons), notice("bad", null, letter.error));
}

const auditRow = ({ at, user, action, detail }) =>
  h("li", { class: "entry" },
    h("span", { class: "muted small" }, moment(at)),
    h("p", {}, h("strong", {}, capital(action.replace(/[._]/g, " "))), " ", detail, h("span", { class: "muted" }, ` · ${user}`)));

const reloadLetters = paged("letters", LETTERS, letterRow, first.letters, pageSize);
const reloadAudit = paged("audit", "/api/audit", auditRow, first.audit, pageSize);
showSystem(first.system);
listen("/ws/system", showSystem, { onOnline: (online) => show(byId("offline"), !online) });
