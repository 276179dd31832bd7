// How a title stands in one destination, slot by slot.
import { FILM } from "./words.js";

const keyOf = (season, episode) => `${season ?? FILM} ${episode ?? 0}`;

function bySlot(items) {
  const pairs = items.flatMap((item) => item.slots.map((slot) => ({ key: keyOf(...slot), item })));
  const groups = Map.groupBy(pairs, ({ key }) => key);
  return (key) => groups.get(key)?.map(({ item }) => item) ?? [];
}

export class Standing {
  /** `profileId` is the chosen profile, which a title that nobody holds yet has not stored. */
  constructor(title, place, profileId) {
    Object.assign(this, { title, place, profileId, holding: place.holding });
    this.seasons = Map.groupBy(title.episodes, (each) => each.season);
    this.open = place.requests.filter((request) => !request.closed_at);
    this._files = bySlot(place.files);
    this._downloads = bySlot(place.downloads);
    this._deleted = new Set(place.deleted.map((slot) => keyOf(...slot)));
    this._monitored = new Set(place.holding?.monitored_slots.map((slot) => keyOf(...slot)));
    this._requests = new Map(place.requests.map((request) => [keyOf(request.season, request.episode), request]));
    // An episode's own request speaks for it before its season's does.
    const seasonsFirst = this.open.toSorted((one, other) => Boolean(one.episode) - Boolean(other.episode));
    this._wants = new Map(seasonsFirst.flatMap((request) => request.episodes.map((want) => [keyOf(want.season, want.episode), { ...want, request }])));
  }

  get isBusy() {
    return Boolean(this.open.length || this.place.downloads.length);
  }

  slot(season, episode = 0) {
    const key = keyOf(season, episode);
    const request = this._requests.get(key);
    const files = this._files(key);
    return {
      files,
      isDeleted: this._deleted.has(key),
      isUpgradable: files.some((file) => file.is_bad) || Boolean(files[0]?.upgrade_profiles.includes(this.profileId)),
      download: this._downloads(key)[0],
      monitored: this._monitored.has(key),
      request,
      openRequest: request?.closed_at ? undefined : request,
      want: this._wants.get(key),
    };
  }

  /** One of `STATES`, or "absent" for what nobody has asked for. */
  stateOf({ season, episode, has_aired }) {
    const { files, download, want, monitored, isDeleted } = this.slot(season, episode);
    if (files.length) return "owned";
    if (isDeleted && !download && (!want || ["owned", "stopped"].includes(want.state))) return "deleted";
    if (want && want.state !== "owned") return download && want.state === "waiting" ? "downloading" : want.state;
    return download ? "downloading" : !has_aired ? "unaired" : monitored ? "missing" : "absent";
  }

  /** Whether any of them has no file, and no open request that sees to it. */
  lacks(episodes) {
    return episodes.some(({ season, episode }) => {
      const { files, monitored, isDeleted, want } = this.slot(season, episode);
      const isAsked = want ? !["owned", "stopped"].includes(want.state) : monitored && !isDeleted && this.slot(season).openRequest;
      return !files.length && !isAsked;
    });
  }

  upgradable(episodes) {
    return episodes.filter(({ season, episode }) => this.slot(season, episode).isUpgradable && !this.slot(season).openRequest).length;
  }

  tally(episodes) {
    const isOwned = ({ season, episode }) => this.slot(season, episode).files.length;
    const aired = episodes.filter((each) => each.has_aired || isOwned(each));
    return { owned: aired.filter(isOwned).length, aired: aired.length, coming: episodes.length - aired.length };
  }
}
