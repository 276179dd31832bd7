import { api, base, latestOnly } from "../../lib/api.js";
import { setNow } from "../../lib/clock.js";
import { byId, h, icon, pageData, setText, show } from "../../lib/dom.js";
import { complain, notice } from "../../lib/feedback.js";
import { dotted } from "../../lib/format.js";
import { onActions, patch } from "../../lib/patch.js";
import { byHand, pick } from "../../youtube/grid.js";
import { follow } from "../../youtube/news.js";
import { showTranscript } from "../../youtube/transcript.js";
import { clock, playerAddress, published, stateBadge, thumbnail, why } from "../../youtube/words.js";

const first = pageData();
const player = byId("player");
const path = `/api/youtube/videos/${first.video.id}`;
const load = latestOnly(render);
const start = parseFloat(new URLSearchParams(location.search).get("t"));
const UNPLAYABLE = "Its file may have been moved, or be in a format that this browser cannot play. Another player may, once you save it.";
let video, running;

function seek(seconds) {
  if (!video.path) return;
  player.currentTime = seconds;
  player.play().catch(() => {}); // a browser may want a press first
  history.replaceState(null, "", playerAddress(video.id, seconds));
}

async function addSubtitles() {
  const { language } = video.subtitles;
  const track = h("track", { kind: "subtitles", srclang: language, label: languageName(language), src: `${base}${path}/subtitles` });
  player.append(track);
  track.track.mode = "showing";
  showTranscript(byId("lines"), (await api("GET", `${path}/transcript`)).items, player, seek);
}

function languageName(code) {
  try {
    return new Intl.DisplayNames(undefined, { type: "language" }).of(code);
  } catch {
    return code;
  }
}

function showStanding() {
  const live = running?.id === video.download_id && running;
  patch(byId("standing"),
    !video.path && [
      thumbnail(video, live && h("progress", { value: live.progress })),
      h("div", { class: "cluster" }, stateBadge({ ...video, ...live }), byHand(video)),
      why(video),
    ],
    video.path && player.error && notice("bad", "This video does not play.", UNPLAYABLE),
    video.warning && notice("warn", null, video.warning));
}

function render(latest) {
  const isNew = latest.path && latest.path !== video?.path;
  video = latest;
  show(player, video.path);
  if (video.thumbnail_url && !player.poster) player.poster = video.thumbnail_url;
  if (isNew && (!player.src || player.error)) {
    player.src = `${base}${path}/file`;
    if (start >= 0 && start < Infinity) seek(start);
  }
  const hasSubtitles = video.subtitles.state === "saved";
  if (hasSubtitles && !player.querySelector("track")) addSubtitles().catch(complain);
  show(byId("no-lines"), !hasSubtitles);
  setText(byId("no-lines"), video.path ? `There are no subtitles. ${video.subtitles.reason ?? ""}` : "The transcript arrives with the subtitles, after the video.");
  setText(byId("facts"), dotted(video.channel, published(video), video.seconds && clock(video.seconds), ...video.categories));
  setText(byId("description"), video.description);
  patch(byId("links"),
    video.path && h("a", { class: "button", href: `${base}${path}/file`, download: video.path.split("/").at(-1) }, icon("down"), "Save the file"),
    h("a", { class: "button quiet", href: video.url, rel: "noreferrer" }, "On YouTube"),
    video.path && h("code", { class: "muted" }, video.path));
  const fate = video.actions.includes("skip") ? "If you delete its file, it is fetched again." : "It is skipped, so it is not fetched again if you delete its file.";
  patch(byId("keeping"), video.state === "downloaded" && [h("p", { class: "hint" }, fate), ...byHand(video, "slim")]);
  showStanding();
}

setNow(first.now);
player.addEventListener("error", showStanding);
player.addEventListener("loadedmetadata", showStanding);
for (const id of ["standing", "keeping"]) onActions(byId(id), { pick: async (button) => render(await pick(button)) });
render(first.video);
follow(() => load(path), (download) => {
  running = download;
  showStanding();
});
