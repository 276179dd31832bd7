// The link that opens the chosen video in another player. It is only made when its part is unfolded.
import { api } from "../lib/api.js";
import { setText, show } from "../lib/dom.js";
import { copyFrom } from "../lib/feedback.js";
import { moment } from "../lib/format.js";

export class PlayerLink {
  #video;
  #linked;

  constructor(parts) {
    this.parts = parts;
    parts.elsewhere.addEventListener("toggle", () => this.#make());
    parts.link.addEventListener("focus", () => parts.link.select());
    parts.copy.addEventListener("click", () => this.#copy());
  }

  /** Offer a link to `video`, or none. */
  offer(video) {
    if (video === this.#video) return;
    [this.#video, this.#linked] = [video, null];
    show(this.parts.elsewhere, video);
    this.#show(null, "");
    this.#make();
  }

  async #make() {
    const video = this.#video;
    if (!video || video === this.#linked || !this.parts.elsewhere.open) return;
    this.#linked = video;
    try {
      const { url, expires_at } = await api("POST", ...video.linkRequest);
      // The browser knows its own scheme and host better than a server behind a proxy does.
      const { pathname, search } = new URL(url);
      const about = `Paste it where your player opens a network stream. Anyone who has it can watch this one video, until ${moment(expires_at)}.`;
      if (video === this.#video) this.#show(location.origin + pathname + search, about);
    } catch (error) {
      if (video !== this.#video) return;
      this.#linked = null;
      this.#show(null, error.message);
    }
  }

  #show(url, words) {
    const { link, copy, playlist, about } = this.parts;
    link.value = url ?? "";
    for (const part of [link, copy, playlist]) show(part, url);
    setText(about, words);
    copy.lastChild.data = "Copy the link";
    if (!url) return playlist.removeAttribute("href");
    const name = this.#video.name.replace(/\.[^.]*$/, "").replace(/\p{Cc}/gu, " ");
    playlist.href = `data:audio/x-mpegurl;charset=utf-8,${encodeURIComponent(`#EXTM3U\n#EXTINF:-1,${name}\n${url}\n`)}`;
    playlist.download = `${name}.m3u`;
  }

  #copy() {
    const { link, copy, about } = this.parts;
    try {
      copyFrom(link);
      copy.focus();
      copy.lastChild.data = "Copied"; // a toast would lie behind the dialog
    } catch (error) {
      setText(about, error.message);
    }
  }
}
