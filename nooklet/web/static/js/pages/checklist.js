import { api } from "../lib/api.js";
import { byId, h, icon, pageData, setText, show } from "../lib/dom.js";
import { onPress, verdict, whileBusy } from "../lib/feedback.js";
import { adoptServers } from "../settings/adopt.js";
import { badge, edit } from "../settings/collection.js";
import { destinations, indexers, servers } from "../settings/kinds.js";

const KINDS = { server: servers, indexer: indexers, destination: destinations };
const steps = new Map(pageData().items.map((step) => [step.id, step]));
const part = (id, selector) => byId(`step-${id}`).querySelector(selector);

function render(step) {
  steps.set(step.id, step);
  const mark = part(step.id, ".mark");
  const hasFailed = step.ok === false && !step.optional;
  mark.dataset.tone = step.ok ? "good" : hasFailed ? "bad" : "";
  mark.replaceChildren(step.ok ? icon("check") : [...steps.keys()].indexOf(step.id) + 1);
  setText(part(step.id, "h3"), step.title);
  part(step.id, "[data-test]").ariaLabel = `Test: ${step.title}`;
  const note = h("p", { class: "hint" }, step.ok && badge("Passed", "good"), step.optional && badge("Optional"), " ", step.finding, " ", step.remedy);
  part(step.id, "[role=status]").replaceChildren(hasFailed ? verdict(step) : note);
  showProgress();
}

function showProgress() {
  const needed = [...steps.values()].filter((step) => !step.optional);
  const passed = needed.filter((step) => step.ok).length;
  setText(byId("tally"), `${passed} of ${needed.length} passed`);
  byId("progress").style.width = `${(100 * passed) / needed.length}%`;
  show(byId("ready"), passed === needed.length);
}

function test(id) {
  const run = async () => render(await api("POST", `/api/checklist/${id}/test`));
  const fail = (error) => render({ ...steps.get(id), ok: false, finding: error.message, remedy: null });
  return whileBusy(part(id, "[data-test]"), run, fail);
}

for (const [id, step] of steps) {
  const startTest = () => void test(id); // the dialog need not wait for it
  render(step);
  part(id, "[data-test]").addEventListener("click", startTest);
  part(id, "[data-add]")?.addEventListener("click", () => edit(KINDS[id], null, startTest));
  part(id, "#adopt-open")?.addEventListener("click", () => adoptServers(startTest));
}
onPress(byId("test-all"), () => Promise.all([...steps.keys()].map(test)));
if (location.hash === "#test") byId("test-all").click();
