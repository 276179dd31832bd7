import { api, latestOnly } from "../lib/api.js";
import { byId, h, pageData, setText, show } from "../lib/dom.js";
import { complain, onPress, toast } from "../lib/feedback.js";
import { dotted, moment } from "../lib/format.js";
import { confirmThen, fill, onSubmit, onTest, openDialog } from "../lib/forms.js";
import { showPager } from "../lib/pager.js";

const MYLAR = "/api/mylar";
const WHILE_OPEN = 2000;
const KINDS = { report: "Failed download", replacement: "Corrupt file" };
const STATES = {
  waiting: ["Waiting", "accent"],
  sent: ["Sent", "accent"],
  done: ["Done", "good"],
  skipped: ["Not sent", ""],
  unmatched: ["Pick its issue", "warn"],
  refused: ["Not accepted", "bad"],
  unsure: ["Unconfirmed", "warn"],
};
const { settings, calls, pageSize } = pageData();
const form = byId("mylar");
const load = latestOnly(renderCalls);
let page = 1;
let shown, timer;

function renderSettings({ url, user_id, categories }) {
  form.reset();
  fill(form, { url, user_id, categories: categories.join(", ") });
  Object.assign(form.elements.key, { required: !url, placeholder: url ? "Saved" : "" });
  setText(byId("state"), url ? "Set up" : "Not set up");
  byId("state").dataset.tone = url ? "good" : "";
  show(byId("remove"), url);
}

const toBody = ({ url, key, user_id, categories }) => ({
  url,
  key: key || null,
  user_id: Number(user_id),
  categories: categories.split(",").filter((name) => name.trim()),
});

const refresh = () => load(`${MYLAR}/calls?limit=${pageSize}&offset=${(page - 1) * pageSize}`);
const button = (label, action) => onPress(h("button", { type: "button", class: "button" }, label), action);

function controls({ id, name, candidates, actions }) {
  const act = (action, body) => api("POST", `${MYLAR}/calls/${id}/${action}`, body).then(refresh);
  if (actions.includes("resend")) {
    return [button("Send anyway", () => confirmThen("Send it to Mylar?", "If Mylar has had it before, it may fetch the comic twice.", "Send", () => act("resend")))];
  }
  if (!actions.includes("pick")) return [];
  return [
    ...candidates.map((issue) => onPress(h("button", { type: "button", class: "link small" }, `${issue.title}, ${issue.status}`), () => act("pick", { issue_id: issue.id }))),
    button("Enter the issue's id", () => openDialog("pick", { text: name, submit: (values) => act("pick", values) })),
  ];
}

function row(call) {
  const [label, tone] = STATES[call.state];
  const offers = controls(call);
  return h("li", { class: "row" },
    h("div", { class: "row-text" },
      h("div", { class: "cluster" }, h("h3", {}, call.name), h("span", { class: "badge", "data-tone": tone }, label)),
      h("p", { class: "muted small" }, dotted(KINDS[call.kind], moment(call.at))),
      h("p", { class: "small" }, call.reason)),
    offers.length > 0 && h("div", { class: "cluster" }, offers));
}

function renderCalls({ items, total }) {
  // Drawing the same rows again would take the focus away.
  if (shown !== (shown = JSON.stringify(items))) byId("calls").replaceChildren(...items.map(row));
  show(byId("no-calls"), !total);
  showPager(byId("pager"), { page, pageSize, total }, (target) => {
    page = target;
    refresh().catch(complain);
  });
  clearTimeout(timer);
  if (items.some(({ state }) => state === "waiting" || state === "sent")) timer = setTimeout(() => refresh().catch(complain), WHILE_OPEN);
}

onSubmit(form, async (values) => {
  renderSettings(await api("PUT", MYLAR, toBody(values)));
  toast("Saved.");
  form.querySelector("[data-test]").click();
});
onTest(form, (values) => api("POST", `${MYLAR}/test`, toBody(values)));
byId("remove").onclick = () =>
  confirmThen("Remove Mylar?", "Its downloads go on, but Nooklet no longer reports failed or corrupt comics to it.", "Remove", async () =>
    renderSettings(await api("DELETE", MYLAR)),
  );
renderSettings(settings);
renderCalls(calls);
