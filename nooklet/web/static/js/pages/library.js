// The address holds the search, the kind and the page, so Back and bookmarks work.
import { latestOnly } from "../lib/api.js";
import { arrange, byId, h, pageData, setText, show } from "../lib/dom.js";
import { listen } from "../lib/feed.js";
import { complain } from "../lib/feedback.js";
import { count, dotted, size } from "../lib/format.js";
import { lastPage, showPager } from "../lib/pager.js";
import { patch } from "../lib/patch.js";
import { poster, steerByKeys } from "../lib/posters.js";
import { showScans, startScans } from "../titles/scans.js";
import { address, KINDS, stateBadge } from "../titles/words.js";

const TYPING_PAUSE = 200;
const first = pageData();
const pageSize = first.page_size;
const { search: box, kind: kinds } = byId("filters").elements;
const load = latestOnly(render);
let cards = new Map();
let page, typing;

function share({ kind, holding_id, owned, aired, missing, deleted, files, bytes }) {
  const toned = (tone, words) => h("span", { "data-tone": tone }, words);
  if (!holding_id) return [dotted(kind === "movie" ? size(bytes) : count(files, "video"), "found on disk")];
  if (kind === "movie") return owned ? [toned("good", "Owned"), `\u00a0· ${size(bytes)}`] : [deleted ? "Deleted" : missing ? toned("warn", "Missing") : aired ? "Not owned" : "Not out yet"];
  if (!aired) return ["Nothing has aired"];
  const gone = deleted > 0 && `\u00a0· ${deleted}\u00a0deleted`;
  if (missing) return [`${owned} of ${aired}\u00a0· `, toned("warn", `${missing} missing`), gone];
  if (gone) return [`${owned} of ${aired}`, gone];
  return [owned === aired ? toned("good", aired > 1 ? `All ${aired} episodes` : "1 episode") : `${owned} of ${count(aired, "episode")}`];
}

/** A card keeps its picture from one drawing to the next. */
function card(entry, key) {
  const { title_id, destination_id, folder_id, kind, owned, aired, state } = entry;
  const href = folder_id ? address(`/library/folders/${folder_id}`) : address(`/titles/${title_id}`, { destination_id });
  const item = cards.get(key) ?? h("li", {}, h("a", { href }, poster(entry), h("div")));
  const cover = item.querySelector(".poster");
  const places = first.scans.filter((each) => each.kind === kind);
  const place = places.length > 1 && places.find((each) => each.destination_id === destination_id)?.name;
  patch(cover.querySelector(".poster-marks") ?? cover.appendChild(h("div", { class: "poster-marks" })),
    state && stateBadge(state), owned > 0 && owned < aired && h("progress", { value: owned, max: aired }));
  patch(item.querySelector(".poster + div"),
    h("h3", {}, entry.name),
    h("p", { class: "hint" }, dotted(entry.year, place || KINDS[kind])),
    h("p", { class: "hint" }, share(entry)),
    state && h("p", { class: "unseen" }, stateBadge(state)));
  return item;
}

function render({ items, total }) {
  if (page > lastPage(total, pageSize)) return go(lastPage(total, pageSize), "replaceState");
  const isFiltered = box.value.trim() || kinds.value;
  cards = new Map(items.map((entry) => {
    const key = [entry.holding_id, entry.folder_id, entry.name, entry.poster_url].join();
    return [key, card(entry, key)];
  }));
  arrange(byId("entries"), [...cards.values()]);
  setText(byId("count"), count(total, "title"));
  show(byId("no-titles"), !total && !isFiltered);
  show(byId("no-match"), !total && isFiltered);
  byId("look-further").href = address("/discover", { q: box.value.trim(), kind: kinds.value });
  showPager(byId("pager"), { page, pageSize, total }, (target) => {
    go(target, "pushState");
    scrollTo(0, 0);
  });
}

const refresh = () => load(`/api/library?${new URLSearchParams({ search: box.value, kind: kinds.value, limit: pageSize, offset: (page - 1) * pageSize })}`);

function go(target, how) {
  page = target;
  history[how](null, "", address("/library", { search: box.value.trim(), kind: kinds.value, page: page > 1 ? page : null }));
  refresh().catch(complain);
}

function followAddress() {
  const given = new URLSearchParams(location.search);
  box.value = (given.get("search") ?? "").slice(0, box.maxLength);
  [...kinds].findLast((choice) => ["", given.get("kind")].includes(choice.value)).checked = true;
  page = Math.min(Math.max(1, parseInt(given.get("page")) || 1), 1e6);
  refresh().catch(complain);
}

byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("filters").addEventListener("input", (event) => {
  clearTimeout(typing);
  typing = setTimeout(() => go(1, "replaceState"), event.target === box ? TYPING_PAUSE : 0);
});
addEventListener("popstate", followAddress);
steerByKeys(byId("entries"), box);
startScans(first);
followAddress();
listen("/ws/library", ({ scans, changed }) => {
  showScans(scans);
  if (changed) refresh().catch(() => {}); // the notice above says when Nooklet is out of reach
}, { onOnline: (isOnline) => show(byId("offline"), !isOnline) });
