// What there is of a film.
import { now } from "../lib/clock.js";
import { h, icon } from "../lib/dom.js";
import { fileLine } from "./files.js";
import { downloadLine, endedLine, pickLink, refusal, requestPanel } from "./parts.js";
import { day, FILM } from "./words.js";

function absence({ title }, monitored, isDeleted) {
  if (isDeleted) return "Its file was deleted. It is not fetched again unless you request it.";
  const isEarly = title.released_at > now();
  if (isEarly) return `It comes out on ${day(title.released_at * 1000)}.${monitored ? "" : " Request it now, and it is fetched then."}`;
  return monitored ? "It is monitored, so it is fetched when a release appears." : "Request it, and Nooklet finds the best release. Or pick one yourself.";
}

export function film(view) {
  const { standing } = view;
  const { files, request, openRequest, monitored, isDeleted, isUpgradable } = standing.slot(FILM);
  const picked = standing.place.downloads.filter((each) => !each.request_id);
  return h("section", { class: "card film", "aria-labelledby": "film" },
    h("div", { class: "row-head" },
      h("span", { class: "mark", "data-tone": files.length ? "good" : "plain" }, icon(files.length ? "check" : isDeleted ? "remove" : "box")),
      h("div", { class: "row-text" },
        h("h2", { id: "film" }, files.length ? "In the library" : isDeleted ? "Deleted" : "Not in the library yet"),
        !files.length && !standing.isBusy && h("p", { class: "hint" }, absence(standing, monitored, isDeleted)),
        files.length > 0 && !isUpgradable && !standing.isBusy && h("p", { class: "hint" }, "The chosen profile asks for nothing better.")),
      h("div", { class: "cluster" }, pickLink(view, FILM, 0, "Pick a release"))),
    files.map((file) => fileLine(file)),
    picked.map((each) => downloadLine(view, each)),
    openRequest ? requestPanel(view, request) : request && endedLine(request, files.length),
    refusal(view, FILM, 0));
}
