// Every release that a request's searches found, with the verdict on each.
import { api } from "../lib/api.js";
import { byId, h, setText, show } from "../lib/dom.js";
import { onPress } from "../lib/feedback.js";
import { dotted } from "../lib/format.js";
import { releaseFacts, releaseName } from "./release.js";
import { badge, code } from "./words.js";

const AT_A_TIME = 100;
const VERDICTS = {
  acceptable: ["Acceptable", "plain"],
  rejected: ["Rejected", "warn"],
  excluded: ["Excluded", "bad"],
  deferred: ["Postponed", "warn"],
  submitted: ["Downloading", "accent"],
  failed: ["Failed", "bad"],
  imported: ["Imported", "good"],
};
const [dialog, list] = [byId("verdicts"), byId("verdict-list")];
let path, isOfSeason;

const row = (item) =>
  h("li", { class: "release" },
    releaseName(item.name),
    h("p", { class: "hint" }, dotted(isOfSeason && (item.episode ? `For ${code(item.season, item.episode)}` : "For the season"), releaseFacts(item))),
    h("p", { class: "release-reason" }, badge(...VERDICTS[item.verdict]), " ", item.reason));

async function loadMore() {
  const { items, total } = await api("GET", `${path}&offset=${list.childElementCount}`);
  list.append(...items.map(row));
  show(byId("more-verdicts"), list.childElementCount < total);
  show(byId("no-verdicts"), !total);
}

export async function showVerdicts(request, episode) {
  path = `/api/requests/${request.id}/candidates?limit=${AT_A_TIME}${episode ? `&episode=${episode}` : ""}`;
  isOfSeason = request.kind === "season" && !episode;
  list.replaceChildren();
  setText(byId("verdicts-subject"), episode ? `${request.label}, episode ${episode}` : request.label);
  await loadMore();
  dialog.showModal();
}

onPress(byId("more-verdicts"), loadMore);
dialog.querySelector("[data-close]").onclick = () => dialog.close();
