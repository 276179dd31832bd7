// A list of downloads, keyed by id, and what their buttons do.
import { api } from "../lib/api.js";
import { arrange, setText, show } from "../lib/dom.js";
import { complain } from "../lib/feedback.js";
import { openDialog } from "../lib/forms.js";
import { playDownload } from "../playback/player.js";
import { Row } from "./row.js";

const oneByOne = (element, rows) => arrange(element, rows.map((row) => row.element));

export class DownloadList {
  #rows = new Map();

  /** `layOut` puts the rows, which it is given in order, somewhere inside the element. */
  constructor(element, { everyone = false, afterAction = () => {}, layOut = oneByOne }) {
    Object.assign(this, { element, everyone, afterAction, layOut });
    element.addEventListener("click", ({ target }) => {
      const button = target.closest("button[data-action]");
      if (button) this.#press(button.dataset.action, this.itemOf(button));
    });
    element.addEventListener("change", ({ target }) => {
      if (target.dataset.action !== "setPriority") return;
      this.act("setPriority", this.itemOf(target), { priority: target.value }).catch((error) => {
        target.value = this.itemOf(target).priority;
        complain(error);
      });
    });
  }

  get items() {
    return [...this.#rows.values()].map((row) => row.item);
  }

  has(id) {
    return this.#rows.has(id);
  }

  itemOf(element) {
    return this.#rows.get(element.closest(".download").dataset.id)?.item;
  }

  replace(items) {
    this.update(items, items.map((item) => item.id));
  }

  /** `order` holds every id, or is null when none came, went or moved. */
  update(changed, order) {
    for (const item of changed) {
      if (!this.#rows.has(item.id)) this.#rows.set(item.id, new Row());
      this.#rows.get(item.id).update(item, { withOwner: this.everyone });
    }
    if (!order) return;
    this.#rows = new Map(order.map((id) => [id, this.#rows.get(id)]));
    this.rearrange();
  }

  rearrange() {
    this.layOut(this.element, [...this.#rows.values()]);
  }

  showTurns(sentences) {
    for (const [id, row] of this.#rows) setText(row.parts.turn, sentences.get(id));
  }

  async act(type, item, details = {}) {
    await api("POST", "/api/downloads/queue", { type, itemId: item.id, everyone: this.everyone, ...details });
    await this.afterAction();
  }

  #press(action, item) {
    if (action === "play") {
      playDownload(item.id, item.name);
    } else if (action === "password" || (action === "retry" && item.status === "failed")) {
      const submit = ({ password }) => this.act("retry", item, { password: password || null });
      openDialog("retry", { text: item.name, submit });
    } else if (action === "remove") {
      const form = openDialog("remove", { text: item.name, submit: (choice) => this.act(action, item, choice) });
      show(form.elements.keepFiles.parentElement, item.storage);
      show(form.querySelector("[data-stops]"), item.request_id && ["queued", "paused", "fetching", "repairing", "extracting"].includes(item.status));
    } else {
      this.act(action, item).catch(complain);
    }
  }
}
