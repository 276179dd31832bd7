// Which videos of a preview would be fetched. It follows youtube/decisions.py, which has the last word.
const OBSTACLES = { private: "Private", removed: "Removed", members: "Members only", age: "Age-restricted", region: "Not in this region", live: "Live", short: "A Short" };
const folded = (text) => text.normalize("NFKC").toLowerCase().replaceAll("’", "'");
const phrases = (text) => text.split(",").map((phrase) => folded(phrase.trim())).filter(Boolean);

export const obstacleOf = (video) => OBSTACLES[video.obstacle];

function fits({ title, seconds }, { title_includes, title_excludes, min_seconds, max_seconds }) {
  const has = (phrase) => folded(title).includes(phrase);
  const wanted = phrases(title_includes);
  if ((wanted.length && !wanted.some(has)) || phrases(title_excludes).some(has)) return false;
  return !seconds || (seconds >= (min_seconds ?? 0) && seconds <= (max_seconds ?? Infinity));
}

export function forecast({ kind, videos, is_partial }, settings, picks) {
  const possible = videos.filter((video) => !obstacleOf(video));
  if (kind === "video") return possible;
  const fitting = possible.filter((video) => fits(video, settings));
  switch (settings.backlog) {
    case "all": return fitting;
    case "since": return fitting.filter((video) => !video.published_at || video.published_at >= settings.backlog_since);
    case "picked": return possible.filter((video) => picks.has(video.video_id));
    case "none": return [];
  }
  if (kind === "playlist") {
    if (is_partial) return []; // its newest may be anywhere in the rest
    fitting.reverse();
    if (possible.every((video) => video.published_at)) fitting.sort((one, other) => other.published_at - one.published_at);
  }
  return fitting.slice(0, settings.backlog_count ?? 0);
}
