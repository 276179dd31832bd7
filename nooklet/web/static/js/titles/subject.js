// The form that says what a manual search is for: a part of a title, or some words.
import { byId, h } from "../lib/dom.js";
import { poster } from "../lib/posters.js";
import { address, FILM, slotFields } from "./words.js";

const given = new URLSearchParams(location.search);
const option = (value, words) => h("option", { value }, words);

function choose(select, ...preferences) {
  const offered = [...(select?.options ?? [])].map((each) => each.value);
  const choice = preferences.map(String).find((each) => offered.includes(each));
  if (choice !== undefined) select.value = choice;
}

/** Each returns a function that gives the page's own query, and the call that searches for it, if any. */
export function byWords(form) {
  const { q, kind, destination_id: destinations } = form.elements;
  q.value = (given.get("q") ?? "").slice(0, q.maxLength);
  choose(kind, given.get("kind"));
  choose(destinations, given.get("destination_id"));
  if (!q.value) q.focus();
  return () => {
    const [text, rest] = [q.value.trim(), { kind: kind.value || null, destination_id: Number(destinations?.value) || null }];
    return [{ q: text, ...rest }, text && ["/api/releases/search-text", { text, ...rest }]];
  };
}

export function byTitle(form, title) {
  const { season: seasons, episode: episodes, profile_id: profiles, destination_id: destinations } = form.elements;
  const places = title.places;
  const usual = places.find((each) => each.holding) ?? places.find((each) => each.is_default);
  const place = () => places.find((each) => each.destination_id === Number(destinations?.value)) ?? usual;
  const listEpisodes = () => episodes.replaceChildren(
    option("", "The whole season"),
    ...title.episodes.filter((each) => each.season === Number(seasons.value)).map((each) => option(each.episode, `${each.episode}. ${each.name}`)));

  choose(destinations, given.get("destination_id"), usual.destination_id);
  choose(profiles, given.get("profile_id"), place().holding?.profile_id);
  destinations?.addEventListener("change", () => choose(profiles, place().holding?.profile_id));
  if (seasons) {
    seasons.append(...[...new Set(title.episodes.map((each) => each.season))].map((number) => option(number, number || "Specials")));
    choose(seasons, given.get("season"), 1);
    listEpisodes();
    choose(episodes, given.get("episode"));
    seasons.addEventListener("change", listEpisodes);
  }
  byId("back").prepend(poster(title));
  return () => {
    const { kind, ...slot } = slotFields(seasons ? Number(seasons.value) : FILM, Number(episodes?.value));
    const query = { title_id: title.id, ...slot, destination_id: place().destination_id, profile_id: Number(profiles.value) };
    byId("back").href = address(`/titles/${title.id}`, { destination_id: query.destination_id, profile_id: place().holding ? null : query.profile_id });
    return [query, ["/api/releases/search", { kind, ...query }]];
  };
}
