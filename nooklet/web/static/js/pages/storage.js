import { api } from "../lib/api.js";
import { byId, h, icon, pageData, setText, show } from "../lib/dom.js";
import { toast } from "../lib/feedback.js";
import { size } from "../lib/format.js";
import { confirmThen, fill, onSubmit } from "../lib/forms.js";
import { gauge } from "../lib/gauge.js";
import { lockBadge } from "../settings/collection.js";

const form = byId("storage");

function render({ data, work, finished, youtube_work, media_roots: roots, capacity, away }) {
  byId("away").replaceChildren(...away.map(awayNotice));
  show(byId("away"), away.length);
  show(byId("capacity"), capacity);
  if (capacity) {
    setText(byId("largest"), size(capacity.largest_download_bytes));
    setText(byId("reserved"), size(capacity.reserved_bytes));
    setText(byId("margin"), size(capacity.margin_bytes));
  }
  fill(form, {
    data_dir: data.effective,
    youtube_work_dir: youtube_work.effective,
    work_dir: work.configured,
    finished_dir: finished.configured,
    media_roots: roots.configured.join("\n"),
  });
  const settings = { data_dir: data, work_dir: work, finished_dir: finished, youtube_work_dir: youtube_work, media_roots: roots };
  for (const [name, setting] of Object.entries(settings)) {
    const [control, notes] = [form.elements[name], byId(`${name}-notes`)];
    control.disabled ||= setting.locked;
    control.placeholder = [setting.effective].flat().join("\n");
    notes.replaceChildren(...[setting !== roots && space(setting), setting.locked && lockBadge(setting.locked)].filter(Boolean));
    show(notes, notes.children.length);
  }
}

function awayNotice({ folder, reason }) {
  const text = "Nooklet starts writing to it, and treats the files that are no longer there as deleted. If the drive is only unmounted, mount it instead.";
  const confirm = async () => render(await api("POST", "/api/storage/replaced", { folder }));
  const button = h("button", { type: "button", class: "button", "aria-label": `I replaced the drive of ${folder}` }, "I replaced it");
  button.onclick = () => confirmThen(`Is the right drive at ${folder}?`, text, "Use this drive", confirm);
  return h("div", { class: "notice trouble", "data-tone": "warn", role: "alert" }, icon("alert"), h("p", {}, reason), button);
}

function space({ total_bytes: total, free_bytes: free }) {
  if (total == null) return h("p", { class: "hint" }, "Its drive does not answer.");
  return gauge(1 - free / total, `${size(free)} free of ${size(total)}`);
}

onSubmit(form, async (values) => {
  render(await api("PATCH", "/api/storage", { ...values, media_roots: values.media_roots?.split("\n") }));
  toast("Saved.");
});
render(pageData());
