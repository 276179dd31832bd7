// What an inspection found inside a release, and its verdict.
import { h } from "../lib/dom.js";
import { notice } from "../lib/feedback.js";
import { dotted, size } from "../lib/format.js";
import { factsOf } from "./files.js";

const VERDICTS = {
  passes: ["good", "It passes the checks."],
  lesser: ["warn", "It is less than its name says."],
  partly_wrong: ["warn", "Some of its videos are wrong."],
  wrong: ["bad", "It is not what it claims."],
  broken: ["bad", "It cannot be downloaded."],
  unknown: ["warn", "It cannot be judged yet."],
};

const videoLine = ({ name, facts, why_unread: whyUnread, size: bytes }) =>
  h("li", {}, h("code", {}, name), h("p", {}, dotted(size(bytes), facts ? factsOf(facts, "SDR") : whyUnread, facts?.is_cut_short && "Cut short")));

export function inspection({ verdict, reason, videos }) {
  const summary = verdict === "unchecked" ? h("p", { class: "hint" }, reason) : notice(...VERDICTS[verdict], reason);
  return videos.length ? [summary, h("ul", { "aria-label": "Its videos" }, ...videos.map(videoLine))] : [summary];
}
