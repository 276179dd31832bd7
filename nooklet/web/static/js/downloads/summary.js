// The top of Activity: the queue in a sentence and a few figures.
import { countDown } from "../lib/clock.js";
import { byId, setIcon, setText, show } from "../lib/dom.js";
import { count, duration, size, speed } from "../lib/format.js";

const GROUPS = ["downloading", "finishing", "waiting", "held up", "to review", "not imported", "paused"];

/** Only work that runs counts as downloading or finishing. */
function groupOf({ state, cause, step }) {
  if (state === "in_review") return "to review";
  if (state === "rejected") return "not imported";
  if (state === "paused") return "paused";
  if (state === "fetching") return "downloading";
  if (state === "removing") return null;
  if (cause && !step) return "held up";
  return step || state === "importing" ? "finishing" : "waiting";
}

export function showSummary(summary, items, requests, videos) {
  const [number, unit] = speed(summary.speed).split("\u00a0");
  setText(byId("headline"), [headline(summary, items, videos), ownPauses(summary), videos && `${count(videos, "video")} to come from YouTube.`, ...ofRequests(requests)].filter(Boolean).join(" "));
  setText(byId("speed"), number);
  setText(byId("speed-unit"), unit);
  setText(byId("remaining"), summary.remaining_bytes ? size(summary.remaining_bytes) : "–");
  setText(byId("time-left"), summary.seconds_left == null ? "–" : duration(summary.seconds_left));
  setText(byId("limit"), summary.speed_limit ? speed(summary.speed_limit) : "None");
  setText(byId("pause-all").lastElementChild, summary.paused ? "Resume all" : "Pause all");
  setIcon(byId("pause-all"), summary.paused ? "play" : "pause");
  show(byId("resume-users"), !summary.paused && summary.paused_users.length);
  show(byId("hold"), summary.hold);
  setText(byId("hold-reason"), summary.hold);
  countDown(byId("hold-until"), summary.hold_until);
  show(byId("queue-empty"), !items.length && !requests.length && !videos);
  show(byId("usenet-idle"), !items.length && !requests.length && videos);
  document.title = `${summary.paused ? "Paused" : summary.speed ? speed(summary.speed) : "Activity"} · Nooklet`;
}

function headline(summary, items, videos) {
  const queued = `${count(items.length, "download")} in the queue.`;
  if (summary.paused_for_everyone) return `An administrator has paused everyone's downloads. ${queued}`;
  if (summary.paused) return `Paused, with ${queued}`;
  const parts = GROUPS.flatMap((word) => {
    const { length } = items.filter((item) => groupOf(item) === word);
    return length ? [`${length} ${word}`] : [];
  });
  return parts.length ? `${parts.join(", ")}.` : !videos && "Nothing is downloading.";
}

const ownPauses = ({ paused_users: names }) => names.length && `Paused by their owners: the downloads of ${names.join(", ")}.`;

function ofRequests(requests) {
  const blocked = requests.filter((request) => request.state === "blocked").length;
  return requests.length ? [`${count(requests.length, "open request")}${blocked ? `, ${blocked} blocked` : ""}.`] : [];
}
