import { api } from "../lib/api.js";
import { byId, h, icon, pageData, setText, show } from "../lib/dom.js";
import { listen } from "../lib/feed.js";
import { complain, notice, toast } from "../lib/feedback.js";
import { confirmThen, onSubmit, onTest } from "../lib/forms.js";
import { patch } from "../lib/patch.js";
import { badge } from "../settings/collection.js";
import { lastTry } from "../settings/last_try.js";

const KUMA = "/api/health/kuma";
// Each backlog's title, the word for what it counts, and the mailbox that does its work.
const BACKLOGS = {
  usenet: ["Usenet queue", "to fetch"],
  postponed: ["Postponed downloads", "held up"],
  links: ["NZBs from links", "held up"],
  finalizing: ["Repair and unpacking", "held up", "mailbox:finalizer"],
  importing: ["Imports", "held up", "mailbox:importer"],
  removing: ["Removals", "held up", "mailbox:discarder"],
  mylar: ["Calls to Mylar", "held up", "mailbox:mylar"],
  youtube: ["YouTube queue", "to fetch"],
  requests: ["Requests", "under way"],
  searches: ["Searches", "held up"],
};
const form = byId("kuma");
const short = ({ name }) => name.slice(name.indexOf(":") + 1);

function row(tone, title, text, detail) {
  const mark = h("span", { class: "mark", "data-tone": tone }, icon(tone === "good" ? "check" : "alert"));
  const words = h("div", { class: "row-text" }, h("h3", {}, title), h("p", { class: "muted small" }, text), detail && notice(tone, null, detail));
  return h("li", { class: "row" }, h("div", { class: "row-head" }, mark, words));
}

function showReport({ status, checks, waiting, kuma }) {
  const of = (kind) => checks.filter(({ name }) => name.startsWith(`${kind}:`));
  const remarks = checks.filter(({ reason }) => reason).sort((one, other) => one.ok - other.ok);
  const backlog = (check) => {
    // A kind that has no title here is shown by its name.
    const [title, word, mailbox] = BACKLOGS[short(check)] ?? [short(check), "waiting"];
    const isStalled = !check.ok || checks.some(({ name, ok }) => name === mailbox && !ok);
    const number = waiting[check.name];
    const state = isStalled ? badge("Stalled", "bad") : number ? badge(`${number.toLocaleString()} ${word}`, word === "held up" ? "warn" : "accent") : badge("Fine", "good");
    return h("li", { class: "spread" }, h("h3", {}, title), state);
  };
  const chip = (check) => h("li", {}, badge(check.ok ? short(check) : `${short(check)}: failing`, check.ok ? "good" : "bad"));
  patch(byId("verdict"),
    status === "ok" && row("good", "Nooklet is healthy", `All ${checks.length} checks pass.`),
    remarks.map(({ ok, reason, remedy, detail }) => row(ok ? "warn" : "bad", reason, remedy, detail)));
  patch(byId("backlogs"), of("backlog").map(backlog));
  patch(byId("workers"), of("worker").map(chip));
  patch(byId("mailboxes"), of("mailbox").map(chip));
  if (kuma) showKuma(kuma);
}

function showKuma(kuma) {
  const { has_url: hasUrl, locked } = kuma;
  Object.assign(form.elements.url, { disabled: Boolean(locked), placeholder: locked ? `Set by ${locked}` : hasUrl ? "Saved" : "" });
  const [state, tone] = !hasUrl ? ["Off", ""] : kuma.last_try.trouble ? ["Not getting through", "warn"] : ["On", "good"];
  setText(byId("kuma-state"), state);
  byId("kuma-state").dataset.tone = tone;
  patch(byId("last-push"), lastTry(kuma));
  show(byId("last-push"), kuma.last_try.at);
  show(byId("save"), !locked);
  show(byId("remove"), hasUrl && !locked);
}

function showVersions({ programs }) {
  const pair = ([name, version]) => [h("dt", {}, name), h("dd", {}, version ?? badge("Missing", "bad"))];
  patch(byId("versions"), Object.entries(programs).flatMap(pair));
}

if (form) {
  onSubmit(form, async (values) => {
    showKuma(await api("PUT", KUMA, values));
    form.reset();
    toast("Saved.");
  });
  onTest(form, (values) => api("POST", `${KUMA}/test`, values));
  byId("remove").onclick = () =>
    confirmThen("Stop pushing to Uptime Kuma?", "Its monitor will report Nooklet as down until you pause or delete it.", "Remove", async () =>
      showKuma(await api("DELETE", KUMA)),
    );
}
showReport(pageData());
api("GET", "/api/health/versions").then(showVersions, complain);
listen("/ws/health", showReport, { onOnline: (online) => show(byId("offline"), !online) });
