import { enableAdding } from "../downloads/adding.js";
import { SpeedGraph } from "../downloads/graph.js";
import { DownloadList } from "../downloads/list.js";
import { enableReordering } from "../downloads/reorder.js";
import { showSummary } from "../downloads/summary.js";
import { turns } from "../downloads/turns.js";
import { api, latestOnly } from "../lib/api.js";
import { setNow } from "../lib/clock.js";
import { byId, pageData, show } from "../lib/dom.js";
import { listen } from "../lib/feed.js";
import { complain, onPress, toast } from "../lib/feedback.js";
import { MEGABYTE } from "../lib/format.js";
import { openDialog } from "../lib/forms.js";
import { RequestGroups } from "../requests/groups.js";
import { showVideoDownloads } from "../youtube/activity.js";

const first = pageData();
const { everyone } = first;
const groups = new RequestGroups({ everyone });
const queue = new DownloadList(byId("queue"), { everyone, layOut: (list, rows) => groups.layOutQueue(list, rows) });
const recent = new DownloadList(byId("recent"), { everyone, layOut: layOutRecent });
const graph = new SpeedGraph(byId("graph"));
const afterReordering = enableReordering(queue);
const loadRecent = latestOnly(({ items }) => recent.replace(items));
let summary = first.queue;
let videos;

function layOutRecent(list, rows) {
  groups.layOutRecent(list, rows);
  show(byId("recent-section"), list.children.length);
}

function receiveRequests({ type, requests, request_order: order }) {
  if (type === "update" && !requests.length && !order) return;
  const ended = type === "snapshot" ? groups.replace(requests) : groups.update(requests, order);
  queue.rearrange();
  recent.rearrange();
  if (ended.length > 1) toast(`${ended.length} requests have ended.`, "");
  else if (ended[0]?.state === "succeeded") toast(`${ended[0].label} is in the library.`);
  else if (ended[0]) toast(`${ended[0].label} is stopped.`, "");
}

function receive(message) {
  const before = queue.items;
  setNow(message.now);
  receiveRequests(message);
  if (message.type === "snapshot") {
    queue.replace(message.items);
    graph.replace(message.speeds);
  } else {
    queue.update(message.items, message.order);
    if (message.order) afterReordering();
  }
  const oneHasLeft = before.some((item) => !queue.has(item.id));
  if (oneHasLeft || message.summary.history_version !== summary.history_version) {
    loadRecent(`/api/downloads/history?limit=${first.recent_limit}&everyone=${everyone}`).catch(complain);
  }
  summary = message.summary;
  graph.setSpeed(summary.speed);
  queue.showTurns(turns(queue.items, summary.paused ? 0 : summary.speed));
  showSummary(summary, queue.items, groups.open, videos);
}

function showConnection(online) {
  show(byId("offline"), !online);
  for (const part of document.querySelectorAll(".pulse, #queue")) part.classList.toggle("stale", !online);
  if (!online) graph.setSpeed(0);
}

function editLimit() {
  openDialog("limit-dialog", {
    values: { megabytes: summary.speed_limit / MEGABYTE || null },
    submit: ({ megabytes }) => api("PATCH", "/api/preferences", { speed_limit: Math.round(megabytes * MEGABYTE) }),
  });
}

setNow(first.now);
groups.replace(first.requests);
queue.replace(first.queue.items);
showVideoDownloads(first.videos, (queued) => showSummary(summary, queue.items, groups.open, (videos = queued)));
recent.replace(first.recent.items);
enableAdding();
onPress(byId("pause-all"), () =>
  api("POST", "/api/downloads/queue", { type: summary.paused ? "resumeQueue" : "pauseQueue", everyone }),
);
onPress(byId("resume-users"), () => api("POST", "/api/downloads/queue", { type: "resumeQueue", everyone: true }));
document.querySelector("button#limit")?.addEventListener("click", editLimit);
listen(`/ws/activity?everyone=${everyone}`, receive, { onOnline: showConnection });
