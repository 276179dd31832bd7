// The lists inside a request's row: its unresolved episodes, and the releases that it has tried.
import { countDown } from "../lib/clock.js";
import { arrange, byId, h, icon, partsOf, setAttribute, setText, show } from "../lib/dom.js";
import { onPress } from "../lib/feedback.js";
import { count, dotted, moment, unbroken } from "../lib/format.js";
import { playDownload } from "../playback/player.js";

const STATES = {
  searching: ["Searching", "accent"],
  downloading: ["Downloading", "accent"],
  waiting: ["Waiting", ""],
  unaired: ["Not aired", ""],
  blocked: ["Blocked", "warn"],
  stopped: ["Stopped", ""],
};
const OUTCOMES = { imported: ["Imported", "good"], failed: ["Ruled out", ""], refunded: ["Ruled out", ""], removed: ["Removed", ""] };

export class EpisodeLines {
  #lines = new Map();

  constructor(element, search) {
    Object.assign(this, { element, search });
  }

  show(episodes) {
    this.#lines = new Map(episodes.map((episode) => [episode.code, this.#lines.get(episode.code) ?? this.#make(episode)]));
    for (const episode of episodes) fill(this.#lines.get(episode.code).parts, episode);
    arrange(this.element, [...this.#lines.values()].map((line) => line.element));
  }

  #make(episode) {
    const element = byId("request-episode").content.firstElementChild.cloneNode(true);
    const parts = partsOf(element);
    setAttribute(onPress(parts.search, () => this.search(episode)), "aria-label", `Search ${episode.code}`);
    return { element, parts };
  }
}

function fill(parts, episode) {
  const [label, tone] = STATES[episode.state];
  for (const name of ["code", "name", "reason"]) setText(parts[name], episode[name]);
  setText(parts.state, label);
  setAttribute(parts.state, "data-tone", tone);
  setText(parts.attempts, count(episode.attempts, "attempt"));
  countDown(parts.when, episode.next_at);
  if (!episode.can_search && parts.search === document.activeElement) parts.search.closest("details").firstElementChild.focus();
  show(parts.search, episode.can_search);
}

export function attemptLine({ download_id, name, indexer, outcome, reason, submitted_at }) {
  const [label, tone] = OUTCOMES[outcome];
  const badge = h("span", { class: "badge", "data-tone": tone }, label);
  const meta = h("p", { class: "download-meta" }, badge, " ", dotted(indexer, unbroken(moment(submitted_at))));
  const play = outcome === "imported" && h("button", { class: "button play", "aria-label": `Play ${name}` }, icon("watch"), "Play");
  if (play) play.addEventListener("click", () => playDownload(download_id, name));
  return h("li", { class: "request-line" }, h("div", {}, h("p", {}, name), meta), play, reason && h("p", { class: "request-reason" }, reason));
}
