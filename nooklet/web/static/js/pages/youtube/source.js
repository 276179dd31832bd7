import { api, base, latestOnly } from "../../lib/api.js";
import { byId, h, icon, pageData, setText, show } from "../../lib/dom.js";
import { notice, toast } from "../../lib/feedback.js";
import { confirmThen, openDialog } from "../../lib/forms.js";
import { onActions, patch } from "../../lib/patch.js";
import { videoGrid } from "../../youtube/grid.js";
import { follow } from "../../youtube/news.js";
import { adapt, fromForm, toForm } from "../../youtube/settings.js";
import { holdings, portrait, standing, tally } from "../../youtube/words.js";

let { source } = pageData();
const path = `/api/youtube/sources/${source.id}`;
const grid = videoGrid(`${path}/videos`, { withSource: false });
const load = latestOnly(render);
const button = (action, symbol, label) => h("button", { class: "button", "data-action": action }, icon(symbol), label);
const round = (action, symbol, label) => h("button", { class: "button round", "data-action": action, title: label, "aria-label": label }, icon(symbol));

function render(latest) {
  source = latest;
  document.title = `${source.title} · Nooklet`;
  patch(byId("head"),
    portrait(source),
    h("div", { class: "stack tight" },
      h("h1", {}, source.title),
      h("p", { class: "muted small" }, holdings(source), "\u00a0· ", h("a", { href: source.url, rel: "noreferrer" }, "On\u00a0YouTube")),
      h("div", { class: "cluster" }, standing(source), source.categories.map((name) =>
        h("a", { class: "badge", "data-tone": "", href: `${base}/youtube?${new URLSearchParams({ category: name })}` }, name)))),
    h("div", { class: "cluster" },
      !source.paused && button("sync", "retry", "Sync now"),
      source.paused ? button("pause", "play", "Resume") : button("pause", "pause", "Pause"),
      round("edit", "edit", "Edit"),
      round("remove", "remove", "Remove")));
  show(byId("trouble"), source.state === "failing");
  patch(byId("trouble"), source.state === "failing" && [
    notice("bad", "The last sync failed.", source.reason),
    source.looks_emptied && h("div", {}, h("button", { class: "button", "data-action": "refill" }, "I replaced the drive: fetch them again")),
  ]);
  showCounts();
}

/** A state that no video is in is not offered, unless it is the chosen one. */
function showCounts() {
  show(byId("filters"), tally(source.counts) > 1 || location.search);
  for (const place of document.querySelectorAll("[data-count]")) {
    const number = tally(source.counts, place.dataset.count);
    setText(place, number.toLocaleString());
    show(place.parentElement, number || place.parentElement.control.checked);
  }
}

function edit() {
  const form = openDialog("edit", {
    values: toForm(source),
    submit: async (values) => render(await api("PATCH", path, fromForm(values))),
  });
  form.oninput = () => adapt(form, source.kind);
  form.oninput();
}

onActions(byId("main").querySelector("header"), {
  edit,
  pause: async () => render(await api("PATCH", path, { paused: !source.paused })),
  sync: async () => {
    render(await api("POST", `${path}/sync`));
    toast("Looking for new videos.", "");
  },
  remove: () => confirmThen(`Remove ${source.title}?`,
    "The videos that it has downloaded stay on disk. Nooklet fetches no more, and no longer lists or searches them.", "Remove",
    async () => {
      await api("DELETE", path);
      location.assign(`${base}/youtube`);
    }),
});
onActions(byId("trouble"), {
  refill: () => confirmThen("Fetch them again?",
    "Do this only if the drive was replaced or wiped. If it is just not connected, connect it, and Nooklet goes on by itself.", "Fetch again",
    async () => render(await api("POST", `${path}/sync`, { was_emptied: true }))),
});
render(source);
follow(() => Promise.all([load(path), grid.reload()]), grid.showProgress);
