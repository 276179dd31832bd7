// A list of things that are added, tested, edited and removed through one resource of the API.
import { api } from "../lib/api.js";
import { byId, h, icon, show } from "../lib/dom.js";
import { onPress, toast, verdict } from "../lib/feedback.js";
import { confirmThen, openDialog } from "../lib/forms.js";

export const badge = (text, tone = "", symbol = null) => h("span", { class: "badge", "data-tone": tone }, symbol && icon(symbol), text);

export const lockBadge = (variable) => badge(`Set by ${variable}`, "", "lock");

function iconButton(symbol, verb, subject, action) {
  const attributes = { class: "button quiet round", title: verb, "aria-label": `${verb} ${subject}` };
  return onPress(h("button", attributes, icon(symbol)), action);
}

/**
 * Open the dialog of a `kind`, to edit `item` or, without one, to add another.
 *
 * A kind has a `noun` (also its dialog's id), an `addTitle`, a `path`, a `symbol`, `describe(item)` and
 * `onRemoval`. It may be `testable`, `testedOnSave` or `fixed`, and have a `listing` address, `toBody(values, item)`, `prepare(form, item)`,
 * `created(reply)`, `removed(item)`, and `more(item, reload)` for an element under its description.
 */
export function edit(kind, item, afterwards) {
  const toBody = (values) => kind.toBody?.(values, item) ?? values;
  const form = openDialog(kind.noun, {
    title: item ? `Edit ${kind.describe(item).title}` : kind.addTitle,
    values: item ?? {},
    test: (values) => api("POST", `${kind.path}/test`, { ...toBody(values), id: item?.id }),
    async submit(values) {
      const saved = await (item ? api("PATCH", `${kind.path}/${item.id}`, toBody(values)) : api("POST", kind.path, toBody(values)));
      if (!item) kind.created?.(saved);
      await afterwards(saved);
    },
  });
  for (const secret of form.querySelectorAll("[type=password]")) secret.placeholder = item ? "Unchanged" : "";
  kind.prepare?.(form, item);
}

/** Show `items` in the page's list. Returns a function that loads them afresh. A link to `#test` tests them all. */
export function manage(kind, items) {
  async function reload(saved) {
    const { items } = await api("GET", kind.listing ?? kind.path);
    render(items, (item) => item.id === saved?.id);
  }

  function render(items, isInDoubt) {
    byId("items").replaceChildren(...items.map((item) => {
      const element = row(kind, item, reload);
      if (kind.testedOnSave && item.enabled !== false && isInDoubt(item)) element.querySelector("[data-test]").click();
      return element;
    }));
    if (byId("no-items")) show(byId("no-items"), !items.length);
  }

  onPress(byId("add-item"), () => edit(kind, null, reload));
  render(items, () => location.hash === "#test");
  return reload;
}

function row(kind, item, reload) {
  const { title, detail, badges = [] } = kind.describe(item);
  const result = h("div", { role: "status", hidden: "" });
  const verified = badge("Verified", "good", "check");
  show(verified, item.verified_at && !item.trouble);

  async function check() {
    show(result, false);
    const outcome = await api("POST", `${kind.path}/${item.id}/test`);
    result.replaceChildren(verdict(outcome));
    text.querySelector("[data-until-tested]")?.remove();
    show(verified, outcome.ok);
    show(result, true);
  }

  const remove = () =>
    confirmThen(`Remove ${title}?`, kind.onRemoval, "Remove", async () => {
      await api("DELETE", `${kind.path}/${item.id}`);
      kind.removed?.(item);
      toast(`Removed ${title}.`);
      await reload();
    });

  const states = [verified, item.enabled === false && badge("Off"), item.locked && lockBadge(item.locked)];
  const text = h("div", { class: "row-text" },
    h("div", { class: "cluster" }, h("h3", {}, title), badges, states),
    h("p", { class: "muted small" }, detail),
    kind.more?.(item, reload));
  const buttons = h("div", { class: "cluster" },
    !item.locked && !kind.fixed && iconButton("edit", "Edit", title, () => edit(kind, item, reload)),
    !item.locked && !item.is_default && !item.is_built_in && iconButton("remove", "Remove", title, remove),
    kind.testable && onPress(h("button", { class: "button", "data-test": "", "aria-label": `Test ${title}` }, "Test"), check));
  const mark = h("span", { class: "mark", "data-tone": "accent" }, icon(kind.symbol));
  return h("li", { class: "row" }, h("div", { class: "row-head" }, mark, text, buttons), result);
}
