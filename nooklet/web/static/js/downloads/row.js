// One download's row. An update touches only what differs.
import { countDown } from "../lib/clock.js";
import { byId, h, partsOf, setAttribute, setIcon, setText, show } from "../lib/dom.js";
import { notice } from "../lib/feedback.js";
import { count, dotted, duration, moment, percent, size, speed, unbroken } from "../lib/format.js";
import { reviewControls } from "./review.js";
import { damage, drawStrip } from "./strip.js";

const LOOKS = {
  queued: { label: "Waiting", tone: "", symbol: "history" },
  paused: { label: "Paused", tone: "warn", symbol: "pause" },
  fetching: { label: "Downloading", tone: "accent", symbol: "down" },
  repairing: { label: "Repairing", tone: "warn", symbol: "box" },
  extracting: { label: "Unpacking", tone: "accent", symbol: "box" },
  importing: { label: "Importing", tone: "accent", symbol: "folder" },
  review: { label: "Needs review", tone: "warn", symbol: "alert" },
  stopped: { label: "Not imported", tone: "warn", symbol: "alert" },
  completed: { label: "Completed", tone: "good", symbol: "check" },
  failed: { label: "Failed", tone: "bad", symbol: "cross" },
  ruledOut: { label: "Ruled out", tone: "", symbol: "cross" },
  rejected: { label: "Rejected", tone: "", symbol: "cross" },
  removing: { label: "Removing", tone: "", symbol: "remove" },
};

const ROUTES = { "one-pass": "unpacked in one pass", tools: "unpacked afterwards" };
const NEEDS_PASSWORD = /The password for .+ is wrong\.| needs a password, /;

export class Row {
  constructor() {
    this.element = byId("download").content.firstElementChild.cloneNode(true);
    this.parts = partsOf(this.element);
    this.controls = [...this.element.querySelectorAll(".download-actions [data-action]")];
  }

  update(item, { withOwner }) {
    const { parts } = this;
    const { label, tone, symbol } = LOOKS[look(item)];
    if (item.name !== this.item?.name) parts.name.replaceChildren(...breakable(item.name));
    this.item = item;
    setAttribute(this.element, "data-id", item.id);
    setAttribute(this.element, "data-status", item.status);
    setText(parts.status, item.imported_at ? "In the library" : label);
    const facts = [...figures(item), damage(item), item.category, withOwner && item.owner];
    setText(parts.figures, dotted(...facts.map(unbroken)));
    setAttribute(parts.figures, "title", item.whole_reason ?? item.route_reason ?? "");
    for (const part of [parts.status, parts.mark]) setAttribute(part, "data-tone", tone);
    setIcon(parts.mark, symbol);
    show(parts.strip, hasBegun(item));
    if (hasBegun(item)) drawStrip(parts.strip, item);
    this.#showControls(item);
    this.#showOutlook(item);
    this.#showReview(item);
    this.#showResult(item);
  }

  #showControls({ actions: allowed, can_play, name, priority }) {
    const actions = can_play ? [...allowed, "play"] : allowed;
    const focused = this.controls.find((control) => control === document.activeElement);
    show(this.parts.grip, actions.includes("move"));
    show(this.parts.mark, !actions.includes("move"));
    setAttribute(this.parts.grip, "aria-label", `Move ${name}`);
    for (const control of this.controls) {
      show(control, actions.includes(control.dataset.action));
      setAttribute(control, "aria-label", `${control.title} ${name}`);
      if (control.options && control.value !== priority) control.value = priority;
    }
    // Pause gives way to Resume, and the focus goes with it.
    if (focused?.hidden) this.element.querySelector("button[data-action]:not([hidden], [data-action=remove], [data-action=play])")?.focus();
  }

  #showOutlook(item) {
    const { statusNotice, reason, next, when } = this.parts;
    show(statusNotice, item.reason);
    setAttribute(statusNotice, "data-tone", ["ruledOut", "rejected"].includes(look(item)) ? "" : item.status === "failed" ? "bad" : item.cause ? "warn" : "");
    setText(reason, item.reason);
    setText(next, item.next_step);
    countDown(when, item.next_at);
    show(this.parts.password, item.status === "failed" && item.actions.includes("retry") && NEEDS_PASSWORD.test(item.reason));
  }

  #showReview(item) {
    const review = JSON.stringify(item.review);
    if (review === this.review) return;
    this.review = review;
    this.parts.review.replaceChildren(...(item.review ? reviewControls(item) : []));
  }

  #showResult({ warnings, library_files: placed = [], storage, status }) {
    const files = placed.length ? placed : status === "completed" && storage ? [storage] : [];
    const result = JSON.stringify([warnings, files]);
    if (result === this.result) return;
    this.result = result;
    const { parts } = this;
    parts.warnings.replaceChildren(...warnings.map((warning) => notice("warn", null, warning)));
    show(parts.places, files.length);
    setText(parts.where, placed.length ? `${count(placed.length, "file")} in the library` : "In the finished folder");
    parts.files.replaceChildren(...files.map((file) => h("li", {}, h("code", {}, file))));
  }
}

/** A release's name has dots for spaces, so let it wrap there. */
const breakable = (name) => name.split(/(?<=[._])/).flatMap((word) => [word, h("wbr")]);
const hasBegun = (item) => item.status === "fetching" || item.articles_done + item.articles_missing > 0;

function look({ status, review, cause, next_at, request_id, storage }) {
  if (review) return "review";
  // A bad release is no failure of its request, which goes on to the next.
  if (request_id && cause === "content" && status === "failed") return storage ? "rejected" : "ruledOut";
  return status === "importing" && cause && !next_at ? "stopped" : status;
}

function figures(item) {
  const total = item.total_bytes && size(item.total_bytes);
  if (item.finished_at) return [total, moment(item.finished_at), item.status === "completed" && ROUTES[item.route]];
  if (item.step) return [item.step_progress != null && percent(item.step_progress), total];
  if (!hasBegun(item)) return [total];
  return [
    `${percent(item.progress)} of ${total}`,
    item.speed && speed(item.speed),
    item.seconds_left != null && `${duration(item.seconds_left)} left`,
  ];
}
