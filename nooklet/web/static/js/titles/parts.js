// The pieces that a film and a season are both drawn with.
import { countDown } from "../lib/clock.js";
import { h, icon } from "../lib/dom.js";
import { notice } from "../lib/feedback.js";
import { dotted, duration, percent, speed } from "../lib/format.js";
import { address, canSearchNow, FILM, slotName, STATES } from "./words.js";

const STEPS = { queued: "Queued", paused: "Paused", repairing: "Repairing", extracting: "Unpacking", importing: "Importing", removing: "Removing" };
const data = (values) => Object.fromEntries(Object.entries(values).map(([name, value]) => [`data-${name}`, value]));

export const button = (action, values, words, { look = "", label, symbol } = {}) =>
  h("button", { type: "button", class: `button ${look}`, "aria-label": label, ...data({ action, ...values }) }, symbol && icon(symbol), words);

/** `values` has the id of a `file` or of a `download`, and for a pack the `season` and `episode` to begin with. */
export const playButton = (values, name, look = "play") => button("play", { key: "play", ...values }, "Play", { look, symbol: "watch", label: `Play ${name}` });

export const toggle = (values, on, label, words) =>
  h("button", { type: "button", class: "toggle", role: "switch", "aria-checked": String(on), "aria-label": label, title: words ? null : label, ...data({ action: "monitor", on: String(on), ...values }) },
    h("span", { class: "toggle-track" }), words);

export function pickLink(view, season, episode, words) {
  const slot = season === FILM ? {} : { season, episode: episode || null };
  const href = address("/releases", { title_id: view.standing.title.id, ...slot, ...view.place() });
  const label = `Pick a release of ${slotName(season, episode)}`;
  return h("a", { href, class: `button ${words ? "" : "quiet round"}`, "aria-label": label, title: label }, icon("list"), words);
}

export function nextTry(time) {
  const element = h("span");
  countDown(element, time);
  return element;
}

export function downloadLine(view, { id, name }, { withPlay = true } = {}) {
  const item = view.queue.get(id);
  const figures = item?.status === "fetching"
    ? dotted(percent(item.progress), speed(item.speed), item.seconds_left && `${duration(item.seconds_left)} left`)
    : STEPS[item?.status];
  return h("div", { class: "fetching", "data-key": id },
    h("p", {}, h("a", { href: address("/") }, name), h("span", {}, figures)),
    h("progress", { value: item?.progress ?? 0, "aria-label": `Progress of ${name}` }),
    withPlay && item?.can_play && playButton({ download: id }, name));
}

export function refusal(view, season, episode) {
  const sentence = view.refusals.get(slotName(season, episode));
  return sentence && h("div", { role: "alert", "data-key": "refusal" }, notice("warn", null, sentence));
}

/** A film's or a season's request: what it is doing, why, and what can be done about it. */
export function requestPanel(view, request) {
  const [word, tone, symbol] = STATES[request.state];
  const { id, kind, actions } = request;
  const what = kind === "season" ? " season recovery" : "";
  const downloads = view.standing.place.downloads.filter((each) => each.request_id === id && (kind !== "season" || request.strategy === "pack"));
  return h("div", { class: "plan", "data-tone": tone, "data-key": "plan" },
    icon(symbol),
    h("p", {}, !request.reason.startsWith(word) && h("strong", {}, word), " ", h("span", { role: "status" }, request.reason), " ",
      request.setup && !view.isAdmin && "An administrator can fix that.", nextTry(request.next_at)),
    downloads.map((each) => downloadLine(view, each)),
    h("div", { class: "cluster" },
      request.setup && view.isAdmin && h("a", { class: "button", href: `${address(`/settings/${request.setup}`)}#test` }, `Check ${request.setup}`),
      actions.includes("resume") && button("resume", { id }, `Resume${what}`),
      canSearchNow(request) && button("search", { season: request.season ?? FILM, episode: 0 }, "Search now"),
      button("verdicts", { id }, "Releases considered", { look: "quiet" }),
      actions.includes("stop") && button("stop", { id }, `Stop${what}`, { look: "quiet" })));
}

/** What an ended request has to say that the files `held` do not show, such as that it found nothing better. */
export function answerOf(request, held) {
  if (!request?.closed_at) return "";
  const isShownByFile = request.kind !== "season" && request.attempts.some((each) => each.outcome === "imported");
  if (request.state === "cancelled") return request.reason;
  // The season's heading has the present count, and this one is of the day that the request ended.
  return held && !isShownByFile ? request.reason.replace(/^Episodes in the library: \d+ of \d+\. ?/, "") : "";
}

/** One that has ended keeps a line, which leads to its verdicts. */
export const endedLine = (request, held) =>
  h("p", { class: "hint ended" }, h("span", { role: "status" }, answerOf(request, held)), " ",
    h("button", { type: "button", class: "link", ...data({ action: "verdicts", id: request.id }) }, "Releases considered"));
