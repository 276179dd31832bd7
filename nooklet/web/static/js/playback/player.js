// The dialog that Play opens. It plays a library file or a download's videos, and says why when it cannot.
import { api, base } from "../lib/api.js";
import { byId, h, partsOf, setText, show } from "../lib/dom.js";
import { notice } from "../lib/feedback.js";
import { dotted, percent, size } from "../lib/format.js";
import { onActions, patch } from "../lib/patch.js";
import { code } from "../titles/words.js";
import { PlayerLink } from "./link.js";
import { stateOf } from "./states.js";

// Any other is tried, whatever canPlayType says: browsers play Matroska without admitting it.
const NO_BROWSER_PLAYS = /\.(avi|divx|flv|iso|m2ts|m?ts|mpe?g|vob|wmv)$/i;
const POLL_INTERVAL = 1000;
const BRIEF_WAIT = 700; // a shorter one goes unmentioned
const RECONNECT_DELAY = 2000;
const MOST_RELOADS = 3; // at one place, of a file that is all there
const SILENT_SECONDS = 2;

const dialog = byId("player");
const parts = partsOf(dialog);
const { video: screen } = parts;
const link = new PlayerLink(parts);
let session;

/** `file` has the `id`, `name` and `size` of a video in the library. */
export function playFile({ id, name, size }, title) {
  open(title).choose({ name, size, path: `/api/files/${id}/stream`, linkRequest: [`/api/files/${id}/link`] });
}

/** `slot` is the season and episode to begin with, in a pack. */
export const playDownload = (id, title, slot) => open(title).follow(`/api/downloads/${id}`, slot);

function open(title) {
  session?.end();
  session = new Session();
  setText(parts.title, title);
  parts.elsewhere.open = false;
  session.render();
  dialog.showModal();
  screen.focus();
  return session;
}

const sleep = (time) => new Promise((resolve) => setTimeout(resolve, time));

/** All that happens from one press of Play until the dialog closes. */
class Session {
  #abort = new AbortController();
  #waitTimer;
  #postponed = null;
  #reloads = 0;
  videos = [];
  chosen = null;
  download = null;
  refusal = null;
  isWaiting = true;

  get #hasEnded() {
    return this.#abort.signal.aborted;
  }

  end() {
    this.#abort.abort();
    clearTimeout(this.#waitTimer);
    unload();
  }

  /** Play a download, and keep up with its state until it is over. */
  async follow(path, slot) {
    try {
      this.download = await this.#get(path);
      if (this.download.actions.includes("resume")) await this.resume();
    } catch (error) {
      return this.#refuse(error);
    }
    if (this.download.status !== "failed") this.#list(path, slot);
    while (!this.#hasEnded) {
      this.render();
      const { status } = this.download;
      if (status === "failed" || (status === "completed" && this.chosen && !this.#postponed)) return;
      await sleep(POLL_INTERVAL);
      try {
        this.download = await this.#get(path);
      } catch (error) {
        if (error.code === "not_found") return this.#refuse(new Error("The download has been removed."));
      }
      if (this.#postponed && this.#postponed.stage !== stageOf(this.download)) this.#goOn();
    }
  }

  #get(path) {
    return api("GET", path, undefined, this.#abort.signal);
  }

  /** End the download's own pause, or else take it past the pause of its queue. */
  async resume() {
    const { id, actions } = this.download;
    const action = actions.includes("resume") ? { type: "resume" } : { type: "setPriority", priority: "force" };
    await api("POST", "/api/downloads/queue", { ...action, itemId: id });
  }

  #goOn() {
    const { step } = this.#postponed;
    this.#postponed = this.refusal = null;
    step();
  }

  async #list(path, slot) {
    const stage = stageOf(this.download);
    try {
      const { items } = await this.#get(`${path}/videos`);
      this.videos = items
        .map((each) => ({ ...each, path: `${path}/stream?${new URLSearchParams({ video: each.id })}`, linkRequest: [`${path}/link`, { video: each.id }] }))
        .sort((one, other) => labelOf(one).localeCompare(labelOf(other), undefined, { numeric: true }));
    } catch (error) {
      if (this.#hasEnded) return;
      const step = () => this.#list(path, slot);
      // With no code it is a proxy's timeout or a lost connection, and not Nooklet's answer.
      if (!error.code || error.code === "not_ready") return sleep(RECONNECT_DELAY).then(step);
      if (["not_unpacked", "paused"].includes(error.code)) this.#postponed = { stage, step };
      return this.#refuse(error);
    }
    const first = firstOf(this.videos, slot);
    if (first) this.choose(first);
    else this.#refuse(new Error(this.videos.length ? `No video in this download is named ${code(...slot)}. Choose one below.` : "This download has no video."));
  }

  choose(video) {
    Object.assign(this, { chosen: video, refusal: null, isUndecodable: false, isSilent: false, isWaiting: true, hasStarted: false });
    [this.#postponed, this.#reloads] = [null, 0];
    if (NO_BROWSER_PLAYS.test(video.name)) return this.#giveUp();
    this.#load(0);
    this.render();
  }

  #load(seconds) {
    screen.src = base + this.chosen.path;
    screen.currentTime = seconds;
    screen.play().catch(() => {}); // where a browser wants another press, its own button is there
  }

  #refuse(error) {
    if (this.#hasEnded) return;
    this.refusal = error;
    this.render();
  }

  #giveUp() {
    this.isUndecodable = parts.elsewhere.open = true;
    this.render();
  }

  onWaiting() {
    clearTimeout(this.#waitTimer);
    this.#waitTimer = setTimeout(() => {
      this.isWaiting = true;
      this.render();
    }, BRIEF_WAIT);
  }

  onReady() {
    clearTimeout(this.#waitTimer);
    Object.assign(this, { isWaiting: false, hasStarted: true });
    if (screen.videoWidth) this.render();
    else this.#giveUp(); // it plays the sound of a picture that it cannot decode
  }

  /** A browser says nothing of sound that it cannot decode, such as DTS. Only these two properties tell. */
  onProgress() {
    const hasPlayed = screen.played.length && screen.played.end(0) - screen.played.start(0) > SILENT_SECONDS;
    if (hasPlayed) this.#reloads = 0;
    const isSilent = hasPlayed && !screen.muted && (screen.webkitAudioDecodedByteCount === 0 || screen.mozHasAudio === false);
    if (!isSilent || this.isSilent) return;
    this.isSilent = parts.elsewhere.open = true;
    this.render();
  }

  /** The element's error does not tell a refusal from a format that it does not know, so ask the server. */
  async onError() {
    const { chosen, download } = this;
    const [problem, seconds] = [screen.error.code, screen.currentTime];
    const wasCut = problem === MediaError.MEDIA_ERR_NETWORK || (this.hasStarted && problem !== MediaError.MEDIA_ERR_DECODE);
    const reply = await fetch(base + chosen.path, { headers: { Range: "bytes=0-0" }, signal: this.#abort.signal }).catch(() => null);
    const refusal = reply?.ok ? null : await reply?.json().catch(() => null);
    if (download) this.download = await this.#get(`/api/downloads/${download.id}`).catch(() => download);
    const isCurrent = () => !this.#hasEnded && chosen === this.chosen;
    const step = () => isCurrent() && this.#load(seconds);
    if (!isCurrent()) return;
    this.isWaiting = true;
    if (["paused", "queued"].includes(this.download?.status)) {
      this.#postponed = { stage: stageOf(this.download), step };
      return this.render();
    }
    if (refusal?.code && refusal.code !== "not_ready") return this.#refuse(refusal);
    const isWhole = !download || this.download.status === "completed";
    if (reply?.ok && (!wasCut || (isWhole && ++this.#reloads > MOST_RELOADS))) return this.#giveUp();
    this.render();
    sleep(RECONNECT_DELAY).then(step);
  }

  render() {
    if (this.#hasEnded) return;
    const { chosen, download, videos } = this;
    const state = stateOf(this);
    const hadFocus = document.activeElement === screen;
    if (state?.isStopped) unload();
    show(parts.screen, !state?.isStopped);
    patch(parts.state, state && notice(...state.words), state?.remedy && h("button", { type: "button", class: "button primary", "data-action": "resume" }, state.remedy));
    const progress = download && ["fetching", "queued", "paused"].includes(download.status) && `${percent(download.progress)} downloaded`;
    setText(parts.facts, dotted(chosen?.name, chosen && size(chosen.size), progress));
    patch(parts.videos, videos.length > 1 || (videos.length && !chosen) ? videos.map((each, index) => videoButton(each, index, each === chosen)) : []);
    link.offer(this.refusal || download?.status === "failed" ? null : chosen);
    if (hadFocus && state?.isStopped) (this.isUndecodable ? parts.elsewhere.firstElementChild : parts.close).focus();
  }
}

const stageOf = ({ status, reason }) => `${status} ${reason}`;

/** The episode that was asked for. Without one, a pack's first, or the main video. */
function firstOf(videos, slot) {
  const episodes = videos.filter((each) => each.slots.length);
  if (!slot || (videos.length === 1 && !episodes.length)) return episodes[0] ?? videos.find((each) => each.main);
  return episodes.find((each) => each.slots.some((held) => String(held) === String(slot)));
}

const labelOf = ({ name, slots }) => slots.map((slot) => code(...slot)).join(" + ") || name;

const videoButton = (video, index, isChosen) =>
  h("button", { type: "button", class: "button", title: video.name, "aria-pressed": String(isChosen), "data-action": "choose", "data-index": index }, labelOf(video));

/** Close the video's connection, or the server would go on fetching for it. */
function unload() {
  if (!screen.hasAttribute("src")) return;
  screen.removeAttribute("src");
  screen.load();
}

onActions(dialog, { choose: ({ index }) => session.choose(session.videos[index]), resume: () => session.resume() });
dialog.addEventListener("click", (event) => event.stopPropagation()); // its actions are not those of the page around it
parts.close.addEventListener("click", () => dialog.close());
dialog.addEventListener("close", () => dialog.open || session.end());
screen.addEventListener("waiting", () => session.onWaiting());
screen.addEventListener("seeking", () => session.onWaiting());
for (const event of ["loadeddata", "canplay", "playing", "seeked"]) screen.addEventListener(event, () => session.onReady());
screen.addEventListener("timeupdate", () => session.onProgress());
screen.addEventListener("error", () => session.onError());
