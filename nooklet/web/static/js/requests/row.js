// One request's row. Its downloads' rows go into `parts.downloads`.
import { api, base } from "../lib/api.js";
import { countDown } from "../lib/clock.js";
import { byId, h, partsOf, setAttribute, setText, show } from "../lib/dom.js";
import { onPress, toast } from "../lib/feedback.js";
import { count, dotted, moment, unbroken } from "../lib/format.js";
import { openDialog } from "../lib/forms.js";
import { playDownload } from "../playback/player.js";
import { canSearchNow } from "../titles/words.js";
import { attemptLine, EpisodeLines } from "./lines.js";

const LOOKS = {
  searching: ["Searching", "accent"],
  downloading: ["Downloading", "accent"],
  waiting: ["Waiting", ""],
  partial: ["Waiting", ""],
  blocked: ["Blocked", "warn"],
  cancelling: ["Stopping", ""],
  succeeded: ["In the library", "good"],
  cancelled: ["Stopped", ""],
};
const KINDS = { movie: "Film", episode: "Episode" };
const STRATEGIES = { pack: "Season pack", episodes: "Episode by episode" };
const SETUPS = { indexers: "Set up indexers", servers: "Check news servers", storage: "Check storage", destinations: "Check destinations" };

export class RequestRow {
  constructor({ withOwner }) {
    this.element = byId("request").content.firstElementChild.cloneNode(true);
    this.withOwner = withOwner;
    const parts = (this.parts = partsOf(this.element));
    this.episodes = new EpisodeLines(parts.unresolved.lastElementChild, (episode) => this.#search(episode));
    for (const list of [parts.unresolved, parts.tried]) list.addEventListener("toggle", () => this.#showLists());
    onPress(parts.resume, () => this.#send("resume"));
    onPress(parts.search, () => this.#search());
    parts.play.addEventListener("click", () => playDownload(onlyImport(this.request).download_id, this.request.label));
    parts.stop.addEventListener("click", () => this.#confirmStop());
  }

  update(request) {
    const { parts } = this;
    const [label, tone] = isRecovering(request) ? ["Recovering", "accent"] : LOOKS[request.state];
    if (request.poster && request.poster !== this.request?.poster) this.#showPoster(request.poster);
    this.request = request;
    setAttribute(this.element, "data-state", request.state);
    setText(parts.label, request.label);
    setAttribute(parts.label, "href", `${base}/titles/${request.title_id}`);
    setText(parts.state, label);
    setAttribute(parts.state, "data-tone", tone);
    setText(parts.facts, dotted(...facts(request), this.withOwner && request.owner));
    setAttribute(parts.statusNotice, "data-tone", request.state === "blocked" ? "warn" : "");
    setText(parts.reason, request.reason);
    countDown(parts.when, request.next_at);
    this.#showActions(request);
    this.#showLists();
  }

  #showPoster(path) {
    const image = h("img", { alt: "", loading: "lazy", src: base + path });
    image.addEventListener("error", () => image.remove());
    this.parts.poster.replaceChildren(this.parts.poster.firstElementChild, image);
  }

  #showActions(request) {
    const [{ parts }, { actions, kind, setup }] = [this, request];
    const focused = document.activeElement.closest(".request-actions")?.parentElement === this.element && document.activeElement;
    for (const [action, verb] of [["resume", "Resume"], ["stop", "Stop"]]) {
      show(parts[action], actions.includes(action));
      setText(parts[action], `${verb} ${kind === "season" ? "season recovery" : "request"}`);
    }
    show(parts.play, onlyImport(request));
    setAttribute(parts.play, "aria-label", `Play ${request.label}`);
    show(parts.search, canSearchNow(request));
    show(parts.setup, setup);
    if (setup && parts.setup.matches("a")) {
      setText(parts.setup, SETUPS[setup]);
      parts.setup.href = `${base}/settings/${setup}#test`;
    }
    if (focused?.hidden) parts.label.focus();
  }

  /** A list is only built while it is open, which keeps a page of many requests light. */
  #showLists() {
    const { parts: { unresolved, tried }, request } = this;
    const episodes = request.kind === "season" && !request.closed_at ? request.episodes.filter(isUnresolved) : [];
    const attempts = request.attempts.filter(({ outcome }) => outcome !== "pending");
    show(unresolved, episodes.length);
    setText(unresolved.firstElementChild, count(episodes.length, "unresolved episode"));
    this.episodes.show(unresolved.open ? episodes : []);
    show(tried, attempts.length);
    setText(tried.firstElementChild, `${count(attempts.length, "release")} tried`);
    tried.lastElementChild.replaceChildren(...(tried.open ? attempts : []).map(attemptLine));
  }

  #confirmStop() {
    const label = this.parts.stop.textContent;
    openDialog("stop-request", { title: `${label}?`, text: this.request.label, submit: () => this.#send("stop") });
  }

  /** A search that finds nothing may be over too soon to be seen, so say that it began. */
  async #search(episode) {
    await this.#send("search", { episode: episode?.episode });
    toast(`Searching for ${episode?.code ?? this.request.label}.`);
  }

  #send(action, body) {
    return api("POST", `/api/requests/${this.request.id}/${action}`, body);
  }
}

/** The attempt that met an ended request. Where it took several, each has its Play among the releases tried. */
function onlyImport({ closed_at, attempts }) {
  const imported = attempts.filter(({ outcome }) => outcome === "imported");
  return closed_at && imported.length === 1 && imported[0];
}

const isUnresolved = ({ state }) => state !== "owned";

const isRecovering = ({ kind, state, episodes }) =>
  kind === "season" &&
  ["searching", "downloading", "waiting", "partial"].includes(state) &&
  !(episodes.length && episodes.every((episode) => episode.state === "unaired"));

const facts = ({ kind, strategy, is_automatic, closed_at }) => [
  KINDS[kind] ?? STRATEGIES[strategy] ?? "Season",
  is_automatic && "monitored",
  closed_at && unbroken(moment(closed_at)),
];
