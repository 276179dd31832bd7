// What the player says when its video is not simply playing.
const ELSEWHERE = "Open the link below in VLC, mpv or Kodi.";

/**
 * The `words` of a notice, or null when all is well. `isStopped` says that there is no picture to wait for, and
 * `remedy` labels a button that ends a pause. `download` is null for a file in the library.
 */
export function stateOf({ download, refusal, isUndecodable, isSilent, isWaiting, hasStarted }) {
  const stopped = (...words) => ({ words, isStopped: true });
  if (download?.status === "failed") return stopped("bad", "The download failed.", download.reason);
  if (refusal?.code === "not_unpacked") {
    return stopped("warn", "It cannot be played until it is unpacked.", "It has to be downloaded whole first. Leave this open, and it plays then.");
  }
  if (download?.status === "paused" && (isWaiting || refusal?.code === "paused")) {
    return { words: ["warn", "The download is paused.", "Resume it to watch the rest."], remedy: "Resume" };
  }
  if (refusal?.code === "paused" && download.status === "queued") {
    const remedy = download.priority !== "force" && "Download this one anyway";
    return { words: ["warn", "The queue is paused.", remedy ? "" : download.reason], remedy };
  }
  if (refusal && refusal.code !== "paused") return stopped("bad", "It cannot be played.", refusal.message);
  if (isUndecodable) return stopped("warn", "This browser cannot play this video.", ELSEWHERE);
  if (isWaiting) return { words: waitOf(download, hasStarted) };
  return isSilent ? { words: ["warn", "This browser finds no sound that it can play.", ELSEWHERE] } : null;
}

function waitOf(download, hasStarted) {
  const { status, reason, cause, articles_missing: missing } = download ?? {};
  if (status === "repairing") return ["warn", "Waiting for a repair.", "A part of the video is damaged. It plays as soon as that is mended."];
  if (reason && (cause || (status === "queued" && hasStarted))) return ["warn", "The download is waiting.", reason];
  if (status === "fetching" && missing) {
    return ["warn", "Waiting for a repair, or for this part to arrive.", "Some articles are missing, and are repaired when the download ends. You can skip ahead meanwhile."];
  }
  if (!hasStarted) return ["accent", "Starting…", status === "fetching" || status === "queued" ? "The first part is on its way." : ""];
  return status === "fetching" ? ["accent", "Waiting for this part to arrive…", ""] : ["accent", "Loading…", ""];
}
