// One title in one destination at a time. The address holds which.
import { api, latestOnly } from "../lib/api.js";
import { setNow } from "../lib/clock.js";
import { byId, h, pageData, setText, show } from "../lib/dom.js";
import { listen } from "../lib/feed.js";
import { complain, toast } from "../lib/feedback.js";
import { count, dotted, duration, size } from "../lib/format.js";
import { confirmThen } from "../lib/forms.js";
import { onActions, patch } from "../lib/patch.js";
import { poster } from "../lib/posters.js";
import { confirmDeletion, confirmDeletionOfAll } from "../lib/quarantine.js";
import { playDownload, playFile } from "../playback/player.js";
import { nameOf, replacedFiles } from "../titles/files.js";
import { film } from "../titles/film.js";
import { button, toggle } from "../titles/parts.js";
import { seasons } from "../titles/seasons.js";
import { Standing } from "../titles/standing.js";
import { showVerdicts } from "../titles/verdicts.js";
import { address, FILM, slotFields, slotName } from "../titles/words.js";

const first = pageData();
const [destinations, profiles] = [byId("destination"), byId("profile")];
let title = first.title;
const isFilm = title.kind === "movie";
const view = {
  isAdmin: first.is_admin,
  standing: null,
  queue: new Map(),
  unfolded: new Set(),
  refusals: new Map(), // by the name of their slot
  place: () => ({ destination_id: Number(destinations.value), profile_id: Number(profiles.value) }),
};
const load = latestOnly((reply) => {
  title = reply;
  render();
});
const refresh = () => load(`/api/titles/${title.id}`);
const regular = () => title.episodes.filter((each) => each.season);
const requestOf = (id) => view.standing.place.requests.find((each) => each.id === Number(id));
const replacedOf = (id) => view.standing.place.replaced.find((each) => each.id === id);
const profileName = (id) => [...profiles.options].find((option) => Number(option.value) === id)?.text;

function render() {
  const place = title.places.find((each) => each.destination_id === Number(destinations.value)) ?? title.places[0];
  const before = view.standing?.holding;
  if (place.holding && (before?.id !== place.holding.id || before.profile_id !== place.holding.profile_id)) profiles.value = place.holding.profile_id;
  view.standing = new Standing(title, place, Number(profiles.value));
  show(byId("out-of-reach"), place.is_out_of_reach);
  show(byId("removing"), place.holding?.removing);
  show(byId("no-episodes"), !isFilm && !title.episodes.length);
  setText(byId("facts"), facts());
  patch(byId("ask"), mainButton());
  patch(byId("keeping"), keeping(place));
  patch(byId("parts"), isFilm ? film(view) : seasons(view), replacedFiles(view));
}

function facts() {
  const numbered = new Set(regular().map((each) => each.season)).size;
  const bytes = view.standing.place.files.reduce((sum, file) => sum + file.size, 0);
  const length = title.runtime && duration(title.runtime * 60);
  return dotted(title.year, numbered && count(numbered, "season"), numbered && count(regular().length, "episode"), length, bytes && `${size(bytes)} on disk`);
}

function mainButton() {
  const { standing } = view;
  const look = { look: "primary large", symbol: "plus" };
  if (standing.holding?.removing) return null;
  if (isFilm) {
    const { files, openRequest, isUpgradable } = standing.slot(FILM);
    if (openRequest || (files.length && !isUpgradable)) return null;
    const words = !files.length ? "Request the film" : files.some((file) => file.is_bad) ? "Request another copy" : "Request a better release";
    return button("request", { season: FILM }, words, look);
  }
  if (!standing.lacks(regular())) return standing.upgradable(regular()) > 0 && button("request", { upgrade: "true" }, "Request better releases", look);
  const { owned } = standing.tally(regular());
  return button("request", {}, owned || standing.open.length ? "Request the rest" : "Request the series", look);
}

function keeping(place) {
  const others = title.places.filter((each) => each !== place && (each.holding || each.files.length));
  const { holding } = place;
  return [
    toggle({}, Boolean(holding?.monitored), null, isFilm ? "Monitor the film" : "Monitor the whole series"),
    ...others.map((each) =>
      button("goTo", { id: each.destination_id, key: each.destination_id }, dotted(`Also in ${each.name}`, profileName(each.holding?.profile_id)), { look: "quiet", symbol: "folder" })),
    holding && !holding.removing && button("remove", {}, "Remove", { look: "quiet", symbol: "remove", label: "Remove from my library" }),
  ];
}

/** Until the title is held, only the address remembers the chosen profile. */
function noteInAddress() {
  const { destination_id, profile_id } = view.place();
  const isChosen = !view.standing.holding && profiles.selectedIndex > 0;
  history.replaceState(null, "", address(`/titles/${title.id}`, { destination_id, profile_id: isChosen ? profile_id : null }));
}

function goTo(destinationId) {
  destinations.value = destinationId;
  view.refusals.clear();
  render();
  noteInAddress();
}

/** Whatever comes of `call`, show how things stand afterwards. */
async function act(...call) {
  view.refusals.clear();
  try {
    return await api(...call);
  } finally {
    await refresh();
  }
}

/** A refusal stays beside what it was about. */
async function seek(season, episode, path, body) {
  view.refusals.clear();
  try {
    await api("POST", path, body);
  } catch (error) {
    if (season === undefined) throw error;
    view.refusals.set(slotName(season, episode), error.message);
  }
  await refresh();
}

const wish = (fields) => ({ title_id: title.id, ...view.place(), ...fields });
const numberOf = (text) => (text === undefined ? undefined : Number(text));

onActions(byId("main"), {
  async request(data) {
    const season = numberOf(data.season);
    if (season >= 0) view.unfolded.add(season);
    else if ("upgrade" in data) for (const [number, episodes] of view.standing.seasons) if (view.standing.upgradable(episodes)) view.unfolded.add(number);
    const fields = season === undefined ? { kind: "series" } : slotFields(season, 0);
    await seek(season, 0, "/api/requests", wish({ ...fields, upgrade: "upgrade" in data }));
    // The button has gone, so the focus moves on to what took its place.
    if (document.activeElement === document.body) document.querySelector(`${season >= 0 ? `.season[data-key="${season}"] ` : ""}.plan button`)?.focus({ preventScroll: true });
  },
  search(data) {
    const [season, episode] = [Number(data.season), Number(data.episode)];
    const own = view.standing.slot(season, episode).openRequest;
    return own ? seek(season, episode, `/api/requests/${own.id}/search`, {}) : seek(season, episode, "/api/requests", wish(slotFields(season, episode)));
  },
  async monitor({ season, episode, on }) {
    const { id } = view.standing.holding ?? (await api("POST", "/api/holdings", wish({ kind: title.kind })));
    await act("PUT", `/api/holdings/${id}/monitoring`, { monitored: on !== "true", season: numberOf(season), episode: numberOf(episode) });
  },
  play({ file, download, season, episode }) {
    if (download) return playDownload(download, title.name, episode && [Number(season), Number(episode)]);
    const found = title.files.find((each) => each.id === Number(file));
    playFile({ id: found.id, name: nameOf(found), size: found.size }, title.name);
  },
  unfold({ season }) {
    if (!view.unfolded.delete(Number(season))) view.unfolded.add(Number(season));
    render();
  },
  resume: ({ id }) => act("POST", `/api/requests/${id}/resume`),
  stop({ id }) {
    const text = "Its downloads are removed, and it searches no more. Files that are already in the library stay.";
    confirmThen(`Stop ${requestOf(id).label}?`, text, "Stop", () => act("POST", `/api/requests/${id}/stop`));
  },
  async remove() {
    await refresh();
    const { holding, isBusy, place } = view.standing;
    const effect = `Nooklet forgets it and its requests in ${place.name}. No file in the library is touched.`;
    const text = isBusy ? `It has active plans or downloads, which must be stopped first. Then ${effect}` : effect;
    confirmThen(`Remove ${title.name}?`, text, isBusy ? "Stop active plans and downloads first" : "Remove", () =>
      act("DELETE", `/api/holdings/${holding.id}?stop_first=${isBusy}`));
  },
  reject({ id }) {
    const file = title.files.find((each) => each.id === Number(id));
    const text = `${file.release ? "Its release goes on the blocklist, and Nooklet" : "Nooklet"} fetches another copy. This file stays until that has arrived.`;
    confirmThen(`Is ${nameOf(file)} a bad copy?`, text, "Fetch another", () => act("POST", `/api/files/${id}/reject`, { title_id: title.id }));
  },
  accept: ({ id }) => act("DELETE", `/api/files/${id}/reject?title_id=${title.id}`),
  restore({ id }) {
    const name = nameOf(replacedOf(id));
    confirmThen(`Restore ${name}?`, "It is swapped with the file that replaced it, so nothing is lost.", "Restore", async () => {
      await act("POST", `/api/quarantine/${encodeURIComponent(id)}/restore`);
      toast(`${name} is restored.`);
    });
  },
  discard: ({ id }) => confirmDeletion(id, nameOf(replacedOf(id)), refresh),
  discardAll() {
    const { replaced, destination_id } = view.standing.place;
    confirmDeletionOfAll(count(replaced.length, "replaced file"), { title_id: title.id, destination_id }, refresh);
  },
  verdicts: ({ id, episode }) => showVerdicts(requestOf(id), numberOf(episode)),
  goTo: ({ id }) => goTo(id),
});

destinations.addEventListener("change", () => goTo(destinations.value));
profiles.addEventListener("change", () => {
  const { holding } = view.standing;
  if (!holding) return goTo(destinations.value);
  act("PATCH", `/api/holdings/${holding.id}`, { profile_id: Number(profiles.value) }).then(
    () => toast(`The next search uses the profile ${profiles.selectedOptions[0].text}.`),
    (error) => {
      profiles.value = holding.profile_id;
      complain(error);
    },
  );
});

function start() {
  const given = new URLSearchParams(location.search);
  const asked = Number(given.get("destination_id"));
  if (profileName(Number(given.get("profile_id")))) profiles.value = Number(given.get("profile_id"));
  const preferences = [(each) => each.destination_id === asked, (each) => each.holding, (each) => each.files.length, (each) => each.deleted.length, (each) => each.is_default];
  destinations.append(...title.places.map((each) => h("option", { value: each.destination_id }, each.name)));
  destinations.value = preferences.map((isIt) => title.places.find(isIt)).find(Boolean).destination_id;
  byId("cover").append(poster(title));
  setNow(first.now);
  render();
  const busy = view.standing.open.map((request) => request.season);
  const shown = view.standing.seasons.size === 1 ? title.episodes[0].season : (busy[0] ?? regular().at(-1)?.season);
  view.unfolded.add(shown);
  render();
}

const quietly = () => refresh().catch(() => {}); // a notice says when Nooklet is away
let historyVersion;

function onActivity({ type, summary, items, order, requests = [] }) {
  if (type === "snapshot") view.queue.clear();
  for (const item of items) view.queue.set(item.id, item);
  const isNews = type === "snapshot" || order || summary.history_version !== historyVersion || requests.some((each) => each.title_id === title.id);
  historyVersion = summary.history_version;
  if (isNews) quietly();
  else if (view.standing.place.downloads.length) render();
}

start();
listen("/ws/activity", onActivity, { onOnline: (isOnline) => show(byId("offline"), !isOnline) });
listen("/ws/library", ({ changed }) => changed && quietly());
api("GET", `/api/titles/${title.id}?refresh=true`).then(quietly, quietly);
