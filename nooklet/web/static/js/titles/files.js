// A title's files with what is inside them, and the files that they replaced.
import { h } from "../lib/dom.js";
import { count, dotted, duration, moment, size, unbroken } from "../lib/format.js";
import { button, playButton } from "./parts.js";
import { badge, FILM, slotName } from "./words.js";

const MOST_LISTED = 4; // audio tracks, or languages of subtitles
const CODECS = { h264: "H.264", hevc: "H.265", mpeg2video: "MPEG-2", mpeg4: "MPEG-4", vc1: "VC-1", ac3: "AC-3", eac3: "E-AC-3", truehd: "TrueHD", opus: "Opus", vorbis: "Vorbis" };
const CHANNELS = { 1: "mono", 2: "stereo", 6: "5.1", 7: "6.1", 8: "7.1" };
const RANGES = {
  hdr10: "HDR10",
  hlg: "HLG",
  dolby_vision_hdr: "Dolby Vision with HDR",
  dolby_vision_sdr: "Dolby Vision with SDR",
  dolby_vision: "Dolby Vision only",
};
const languages = new Intl.DisplayNames("en", { type: "language" });

const codec = (name) => CODECS[name] ?? name.split("_")[0].toUpperCase();
export const nameOf = ({ path }) => path.slice(path.lastIndexOf("/") + 1);

function language(code) {
  try {
    return code && languages.of(code);
  } catch {
    return code; // a file may carry any tag
  }
}

const track = (each) =>
  [language(each.language), codec(each.codec), CHANNELS[each.channels], each.role !== "main" && `(${each.role})`].filter(Boolean).join(" ");

function listing(label, words) {
  const distinct = [...new Set(words.filter(Boolean))];
  const more = distinct.length - MOST_LISTED;
  return distinct.length > 0 && `${label}: ${distinct.slice(0, MOST_LISTED).join(", ")}${more > 0 ? ` and ${more} more` : ""}`;
}

/** `ordinaryRange` names a dynamic range that is not high, which otherwise goes unsaid. */
export function factsOf(facts, ordinaryRange) {
  if (!facts.width) return "Nooklet cannot read it as a video.";
  const length = facts.seconds && duration(facts.seconds < 60 ? facts.seconds : Math.round(facts.seconds / 60) * 60);
  return dotted(length, `${facts.width}×${facts.height}`, codec(facts.video_codec), RANGES[facts.dynamic_range] ?? ordinaryRange,
    listing("Audio", facts.audio.map(track)) || "No audio", listing("Subtitles", facts.subtitles.map(language)));
}

const description = (file, ...notes) =>
  h("div", { class: "file-text" },
    h("p", { class: "file-head" },
      file.quality_name && badge(file.quality_name, "plain"),
      file.edition && badge(file.edition, "accent"),
      file.is_bad && badge("Bad copy", "bad"),
      file.facts?.is_cut_short && badge("Cut short", "bad"),
      h("span", {}, dotted(size(file.size), file.facts && factsOf(file.facts)))),
    h("code", {}, file.path),
    [file.release && `From ${file.release}`, ...notes].filter(Boolean).map((note) => h("p", {}, note)));

const markButton = (action, words, file) => button(action, { id: file.id, key: "mark" }, words, { look: "quiet", label: `${words}: ${nameOf(file)}` });

export const fileLine = (file, { withPlay = true } = {}) =>
  h("div", { class: "file", "data-key": `file ${file.id}` },
    description(file, file.is_bad && "It stays until another copy has arrived."),
    h("div", { class: "cluster" },
      withPlay && playButton({ file: file.id }, nameOf(file)),
      file.can_reject && file.slots.length > 0 && (file.is_bad ? markButton("accept", "Not a bad copy", file) : markButton("reject", "Bad copy", file))));

export function replacedFiles({ standing: { place }, isAdmin }) {
  const { replaced } = place;
  const bytes = replaced.reduce((sum, file) => sum + file.size, 0);
  const row = (file) =>
    h("li", { class: "replaced-file", "data-key": file.id },
      file.slots.length > 0 && file.slots[0][0] !== FILM && h("h3", {}, file.slots.map((slot) => slotName(...slot)).join(" + ")),
      description(file, dotted(unbroken(moment(file.at)), file.reason)),
      isAdmin && h("div", { class: "cluster" },
        button("restore", { id: file.id }, "Restore", { label: `Restore ${nameOf(file)}` }),
        button("discard", { id: file.id }, "Delete", { look: "quiet", label: `Delete ${nameOf(file)}` })));
  return replaced.length > 0 && h("section", { class: "card film", "data-key": "replaced", "aria-labelledby": "replaced" },
    h("div", { class: "spread" },
      h("div", { class: "row-text" },
        h("h2", { id: "replaced" }, "Replaced files"),
        h("p", { class: "hint" }, dotted(count(replaced.length, "file"), size(bytes), !isAdmin && "An administrator can restore or delete them."))),
      isAdmin && replaced.length > 1 && button("discardAll", {}, "Delete all", { look: "quiet", symbol: "remove" })),
    h("ol", { class: "rows" }, replaced.map(row)));
}
