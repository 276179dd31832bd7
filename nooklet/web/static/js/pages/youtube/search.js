import { byId, h, setText } from "../../lib/dom.js";
import { count, dotted } from "../../lib/format.js";
import { patch } from "../../lib/patch.js";
import { browse } from "../../youtube/browsing.js";
import { clock, playerAddress, published, thumbnail } from "../../youtube/words.js";

const PAGE_SIZE = 10;

function result({ video, moments, count: all }) {
  const moment = ({ start, before, match, after }) => h("li", {},
    h("a", { href: playerAddress(video.id, start) }, h("time", {}, clock(start)), h("span", {}, before, h("mark", {}, match), after)));
  return h("li", { class: "spoken", "data-key": video.id },
    thumbnail(video),
    h("div", {},
      h("h3", {}, h("a", { href: playerAddress(video.id, moments[0]?.start) }, video.title)),
      h("p", { class: "hint" }, dotted(video.source, published(video), all > moments.length && `the first ${moments.length} of ${all} moments`))),
    h("ul", { class: "moments" }, moments.map(moment)));
}

browse("/api/youtube/search", PAGE_SIZE, ({ items, total, has_more, is_loose }) => {
  const amount = `${has_more ? "more than " : ""}${count(total, "video")}`;
  patch(byId("results"), items.map(result));
  setText(byId("count"), !total ? "" : is_loose ? `No transcript has that exact phrase. The words come close together in ${amount}.` : `Said in ${amount}.`);
}, ({ q }) => q.trim());
