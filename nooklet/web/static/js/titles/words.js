// What the pages call seasons, episodes and states.
import { base } from "../lib/api.js";
import { h } from "../lib/dom.js";

const days = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeZone: "UTC" });
const two = (number) => String(number).padStart(2, "0");

export const FILM = -1;
export const KINDS = { movie: "Film", series: "Series" };
export const STATES = {
  searching: ["Searching", "accent", "search"],
  downloading: ["Downloading", "accent", "down"],
  waiting: ["Waiting", "warn", "history"],
  partial: ["Recovering", "warn", "retry"],
  blocked: ["Blocked", "bad", "alert"],
  cancelling: ["Stopping", "plain", "pause"],
  cancelled: ["Stopped", "plain", "pause"],
  stopped: ["Stopped", "plain", "pause"],
  succeeded: ["Done", "good", "check"],
  owned: ["In the library", "good", "check"],
  unaired: ["Not aired", "plain", "history"],
  deleted: ["Deleted", "plain", "remove"],
  missing: ["Missing", "warn", "alert"],
};

export const badge = (text, tone) => h("span", { class: "badge", "data-tone": tone }, text);
export const stateBadge = (state) => badge(...STATES[state]);
export const seasonName = (season) => (season ? `Season ${season}` : "Specials");
export const code = (season, episode) => `S${two(season)}E${two(episode)}`;
export const slotName = (season, episode) => (season === FILM ? "the film" : episode ? code(season, episode) : seasonName(season));
export const day = (date) => days.format(new Date(date));

/** An address of ours. What is null, undefined or empty is left out of its query. */
export function address(path, values = {}) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value != null && value !== ""));
  return base + path + (query.size ? `?${query}` : "");
}

/** A season that is fetched episode by episode has a button on each of those instead. */
export const canSearchNow = ({ kind, state, strategy, episodes }) =>
  state === "waiting" && (kind !== "season" || (strategy === "pack" && episodes.some((each) => each.state === "waiting")));

/** How the API names a slot. */
export function slotFields(season, episode) {
  if (season === FILM) return { kind: "movie" };
  return episode ? { kind: "episode", season, episode } : { kind: "season", season };
}
