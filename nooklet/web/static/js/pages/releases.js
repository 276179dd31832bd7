// A search of the indexers by hand. It spends their quota, so it never runs while someone types.
import { api, isAdmin } from "../lib/api.js";
import { setNow } from "../lib/clock.js";
import { byId, h, icon, pageData, setText, show } from "../lib/dom.js";
import { notice, onPress, whileBusy } from "../lib/feedback.js";
import { count } from "../lib/format.js";
import { confirmThen } from "../lib/forms.js";
import { inspection } from "../titles/inspection.js";
import { releaseFacts, releaseName } from "../titles/release.js";
import { byTitle, byWords } from "../titles/subject.js";
import { address, badge } from "../titles/words.js";

const AT_A_TIME = 50;
const CHOOSING_PAUSE = 400; // arrow keys pass through a list's options
const { title, has_indexer: hasIndexer, now } = pageData();
const form = byId("search");
const wanted = title ? byTitle(form, title) : byWords(form);
let asking, choosing;

function row(item, isBest) {
  const words = item.rejection ? "Download anyway" : "Download";
  const button = h("button", { class: `button ${isBest ? "primary" : ""}`, "aria-label": `${words}: ${item.name}` }, icon("down"), words);
  const failure = h("div", { role: "alert", hidden: "" });
  const mark = item.rejection ? badge("Rejected", "warn") : isBest && badge("Best", "good");
  const path = `/api/releases/${item.id}/download`;
  function showQueued() {
    const link = h("a", { class: "button", href: address("/") }, icon("check"), "Queued: see Activity");
    button.replaceWith(link);
    link.focus({ preventScroll: true });
  }
  async function download() {
    show(failure, false);
    try {
      await api("POST", path);
      showQueued();
    } catch (error) {
      if (error.code !== "worse_than_library" || !isAdmin) throw error;
      const text = `${error.message} The better file is kept among the replaced files, where you can restore it.`;
      confirmThen("Replace a better file?", text, "Replace it", () => api("POST", path, { replace_better: true }).then(showQueued));
    }
  }
  const inspectButton = h("button", { class: "button quiet", "aria-label": `Inspect: ${item.name}`, title: "Read its videos from a few articles. This counts as one download at the indexer." }, icon("search"), "Inspect");
  const contents = h("div", { class: "inspection", role: "status" });
  async function inspect() {
    show(failure, false);
    contents.replaceChildren(h("p", { class: "hint" }, "Reading its first articles…"));
    try {
      contents.replaceChildren(...inspection(await api("POST", `/api/releases/${item.id}/inspect`)));
    } catch (error) {
      contents.replaceChildren();
      throw error;
    }
  }
  function fail(error) {
    failure.replaceChildren(notice("bad", null, error.message));
    show(failure, true);
  }
  button.onclick = () => whileBusy(button, download, fail);
  inspectButton.onclick = () => whileBusy(inspectButton, inspect, fail);
  return h("li", { class: "release" },
    releaseName(item.name), h("p", { class: "hint" }, releaseFacts(item)), item.reason && h("p", { class: "release-reason" }, mark, " ", item.reason),
    item.replaces_better && h("p", { class: "release-reason" }, badge("Worse than your file", "warn"), " ", isAdmin ? "Nooklet asks before it replaces your file." : "Only an administrator may replace your file."),
    h("div", { class: "release-actions" }, button, inspectButton), contents, failure);
}

function group(heading, items, best) {
  const [list, more] = [h("ol", { class: "card rows" }), h("button", { class: "button more" }, "Show more")];
  function showMore() {
    const rows = items.slice(list.childElementCount, list.childElementCount + AT_A_TIME).map((item) => row(item, item === best));
    list.append(...rows);
    show(more, list.childElementCount < items.length);
    return rows[0];
  }
  more.onclick = () => showMore().querySelector("button").focus();
  showMore();
  return items.length ? [h("section", { class: "stack" }, h("h2", {}, heading), list, more)] : [];
}

/** `state` is the id of what is shown below the troubles. */
function render(state, { items = [], troubles = [] } = {}) {
  const { fit = [], unfit = [] } = Object.groupBy(items, (item) => (item.rejection ? "unfit" : "fit"));
  byId("groups").replaceChildren(
    ...group(`${count(fit.length, "release")}${fit.length > 1 ? `, ${title ? "best" : "newest"} first` : ""}`, fit, title && fit[0]),
    ...group(`${unfit.length.toLocaleString()} rejected`, unfit));
  for (const id of ["groups", "pending", "start", "no-match", "no-indexer", "failed"]) show(byId(id), id === state);
  byId("troubles").replaceChildren(...troubles.map((trouble) => notice("warn", null, trouble)));
  show(byId("troubles"), troubles.length);
  setText(byId("count"), ["groups", "no-match"].includes(state) ? count(items.length, "release") : "");
  if (state === "pending") byId("found").setAttribute("aria-busy", "true");
  else byId("found").removeAttribute("aria-busy");
}

async function search() {
  clearTimeout(choosing);
  asking?.abort();
  const { signal } = (asking = new AbortController());
  const [query, call] = wanted();
  history.replaceState(null, "", address("/releases", query));
  if (!hasIndexer || !call) return render(hasIndexer ? "start" : "no-indexer");
  render("pending");
  try {
    const reply = await api("POST", ...call, signal);
    if (!signal.aborted) render(reply.items.length ? "groups" : "no-match", reply);
  } catch (error) {
    if (signal.aborted) return;
    setText(byId("failure"), error.message);
    render("failed");
  }
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  search();
});
form.addEventListener("change", ({ target }) => {
  if (!target.matches("select") || !hasIndexer || !wanted()[1]) return;
  asking?.abort();
  render("pending"); // the old results are for the old choice
  clearTimeout(choosing);
  choosing = setTimeout(search, CHOOSING_PAUSE);
});
onPress(byId("again"), search);
setNow(now);
search();
