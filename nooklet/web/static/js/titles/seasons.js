// A series' seasons, and the episodes of those that are unfolded.
import { h, icon } from "../lib/dom.js";
import { count, dotted } from "../lib/format.js";
import { fileLine } from "./files.js";
import { answerOf, button, downloadLine, endedLine, nextTry, pickLink, playButton, refusal, requestPanel, toggle } from "./parts.js";
import { code, day, seasonName, stateBadge } from "./words.js";

const MOST_PIPS = 40;

export function seasons(view) {
  const { seasons, place } = view.standing;
  const specialsLast = [...seasons].sort(([one], [other]) => (one || Infinity) - (other || Infinity));
  const strays = place.files.filter((file) => !file.slots.length);
  return [
    ...specialsLast.map(([number, episodes]) => season(view, number, episodes)),
    strays.length && h("section", { class: "card film", "data-key": "strays" },
      h("h2", {}, "Other videos"), h("p", { class: "hint" }, "Their names match no episode that the catalogue lists."), strays.map((file) => fileLine(file))),
  ];
}

function season(view, number, episodes) {
  const { standing } = view;
  const name = seasonName(number);
  const { owned, aired, coming } = standing.tally(episodes);
  const { request, openRequest, monitored } = standing.slot(number);
  const deleted = episodes.filter((each) => standing.stateOf(each) === "deleted").length;
  const upgradable = standing.upgradable(episodes);
  const isUnfolded = view.unfolded.has(number);
  const share = !aired ? "" : owned === aired ? `All ${aired} in the library` : `${owned} of ${aired} in the library`;
  const packs = standing.place.downloads.filter((each) => !each.request_id && each.slots.length > 1 && each.slots[0][0] === number);
  return h("section", { class: "card season", "data-key": number, "aria-label": name },
    h("div", { class: "season-head" },
      h("h2", {}, h("button", { type: "button", "data-action": "unfold", "data-season": number, "aria-expanded": String(isUnfolded) }, icon("fold"), name)),
      h("div", { class: "season-share" },
        episodes.length <= MOST_PIPS
          ? h("div", { class: "pips", "aria-hidden": "true" }, episodes.map((each) => h("span", { "data-state": standing.stateOf(each) })))
          : h("progress", { value: owned, max: episodes.length, "aria-hidden": "true" }),
        h("p", { class: "hint" }, dotted(share, deleted && `${deleted} deleted`, upgradable && `${upgradable} upgradable`, coming && `${count(coming, "episode")} to come`))),
      h("div", { class: "cluster" },
        standing.lacks(episodes) && button("request", { season: number }, `Request ${name.toLowerCase()}`),
        upgradable > 0 && button("request", { season: number, upgrade: "true", key: "upgrade" }, "Upgrade", { label: `Upgrade ${name.toLowerCase()}` }),
        pickLink(view, number, 0),
        toggle({ season: number }, monitored, `Monitor ${name.toLowerCase()}`))),
    h("div", { class: "season-notes" },
      packs.map((each) => downloadLine(view, each)),
      openRequest ? requestPanel(view, request) : request && isUnfolded && endedLine(request, owned),
      refusal(view, number, 0)),
    isUnfolded && h("ol", { class: "rows" }, episodes.map((each) => episodeRow(view, each))));
}

function episodeRow(view, entry) {
  const { season, episode, name, air_date } = entry;
  const { files, download, want, monitored, request, openRequest, isUpgradable } = view.standing.slot(season, episode);
  const [state, label] = [view.standing.stateOf(entry), code(season, episode)];
  // While a pack is tried, the season's panel says all that there is to say.
  const isOwnStory = want && want.state !== "owned" && (want.request.episode || (want.request.strategy !== "pack" && want.request.state !== "blocked" && want.state !== "unaired"));
  const judge = isOwnStory ? want.request : request;
  const playable = files.length ? { file: files[0].id } : view.queue.get(download?.id)?.can_play && { download: download.id, ...(download.slots.length > 1 && { season, episode }) };
  const link = (action, values, words) => h("button", { type: "button", class: "link", "data-action": action, "data-id": values.id, "data-episode": values.episode }, words);
  return h("li", { class: "episode", "data-key": episode, "data-state": state },
    h("span", { class: "episode-number", "aria-hidden": "true" }, String(episode)),
    h("h3", {}, h("span", { class: "unseen" }, `${label} `), name || `Episode ${episode}`),
    h("p", { class: "episode-facts hint" }, air_date && h("time", { datetime: air_date }, day(air_date)), state !== "absent" && stateBadge(state),
      playable && playButton(playable, label)),
    h("div", { class: "episode-actions" },
      (!files.length || isUpgradable) && button("search", { season, episode }, "Search", { look: "quiet", label: `Search for ${label}` }),
      pickLink(view, season, episode),
      toggle({ season, episode }, monitored, `Monitor ${label}`)),
    h("div", { class: "episode-body" },
      files.map((file) => fileLine(file, { withPlay: files.length > 1 })),
      (isOwnStory || judge) && h("p", { class: "hint" },
        isOwnStory && h("span", {}, want.reason, " ", want.attempts ? `${count(want.attempts, "attempt")} so far. ` : "", nextTry(want.next_at), " "),
        !isOwnStory && h("span", { role: "status" }, answerOf(request, files.length), " "),
        link("verdicts", { id: judge.id, episode: judge.episode ? null : episode }, "Releases considered"),
        openRequest?.actions.includes("resume") && link("resume", openRequest, "Resume"),
        openRequest?.actions.includes("stop") && link("stop", openRequest, "Stop")),
      download && (isOwnStory || (!download.request_id && download.slots.length === 1)) && downloadLine(view, download, { withPlay: files.length > 0 }),
      refusal(view, season, episode)));
}
