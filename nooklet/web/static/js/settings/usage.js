// What a server has delivered or an indexer was asked, and how much of its quota that is.
import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { notice, onPress } from "../lib/feedback.js";
import { dotted, moment, size } from "../lib/format.js";
import { confirmThen } from "../lib/forms.js";
import { gauge } from "../lib/gauge.js";

export const isUsedUp = ({ quota, usage }) => quota > 0 && usage.quota_used >= quota;

export function usageOf(server, reload) {
  const { today, this_month: month, total } = server.usage;
  const figures = total ? dotted(`${size(today)} today`, `${size(month)} this month`, `${size(total)} in all`) : "Nothing fetched yet";
  return h("div", { class: "stack tight" }, h("p", { class: "muted small" }, figures), server.quota > 0 && quotaOf(server, reload));
}

function quotaOf({ id, host, quota, quota_period: period, usage }, reload) {
  const words = `${size(usage.quota_used)} of its ${size(quota)} ${period === "month" ? "monthly " : ""}quota used `;
  const reset = () =>
    confirmThen(`Reset the count of ${host}?`, "Its whole quota can be used again. Do this after a top-up.", "Reset", async () => {
      await api("POST", `/api/servers/${id}/reset-quota`);
      await reload();
    });
  const button = h("button", { class: "link", "aria-label": `Reset the count of ${host}` }, "Reset");
  return gauge(usage.quota_used / quota, words, usage.quota_used > 0 && onPress(button, reset));
}

export function callsOf({ searches, grabs, trouble }) {
  const line = (text) => text && h("p", { class: "muted small" }, text);
  const counts = [["Searches", searches], ["NZB downloads", grabs]].map(([label, { used, limit }]) =>
    `${label}: ${used.toLocaleString()}${limit ? ` of ${limit.toLocaleString()}` : ""}`);
  const fullest = Math.max(...[searches, grabs].map(({ used, limit }) => (limit ? used / limit : -1)));
  const words = `${dotted(...counts)} (last 24 hours)`;
  const rests = [searches, grabs].map((each) => line(each.reason && `${each.reason} Nooklet will not use it until ${moment(each.resting_until)}.`));
  return h("div", { class: "stack tight" }, fullest < 0 ? line(words) : gauge(fullest, words), rests,
    trouble && h("div", { "data-until-tested": "" }, notice("bad", "Its last search failed.", trouble)));
}
