import { byId, pageData } from "../lib/dom.js";
import { count, dotted, size } from "../lib/format.js";
import { fill } from "../lib/forms.js";
import { badge, manage } from "../settings/collection.js";

const GIGABYTE = 1e9;
const SETS = ["resolutions", "sources"];
const WORDS = ["preferred_words", "forbidden_words"];
const RATES = ["min_bytes_per_hour", "max_bytes_per_hour"];
const { items, blank, languageNames } = pageData();
const form = byId("profile").querySelector("form");

const boxes = (set) => [...form.querySelectorAll(`[name^="${set}:"]`)];
const valueOf = (box) => Number(box.name.split(":")[1]) || box.name.split(":")[1];
const ticked = (set) => boxes(set).filter((box) => box.checked).map(valueOf);
const labelOf = (set, value) => form.elements[`${set}:${value}`].labels[0].textContent;
const entries = (text) => text.split(/[,;]/);
const languages = (profile) => profile.languages.map((code) => languageNames[code] ?? code).join(", ");

function summary(profile, set, whenUsual) {
  const usual = String(profile[set]) === String(blank[set]);
  return usual ? whenUsual : profile[set].map((value) => labelOf(set, value)).join(", ");
}

function describe(profile) {
  const { cutoff_resolution: resolution, cutoff_source: source, min_bytes_per_hour: least, max_bytes_per_hour: most } = profile;
  const cutoff = resolution && [labelOf("resolutions", resolution), source && labelOf("sources", source)].join(" ").trim();
  return {
    title: profile.name,
    badges: [profile.is_built_in && badge("Built in"), cutoff && badge(`Upgrades until ${cutoff}`, "accent")],
    detail: dotted(
      summary(profile, "resolutions", "Any resolution"),
      summary(profile, "sources", "any source but a cam"),
      profile.languages.length ? `audio: ${languages(profile)}` : "any language",
      profile.preferred_words.length && `prefers ${profile.preferred_words.join(", ")}`,
      profile.forbidden_words.length && `forbids ${profile.forbidden_words.join(", ")}`,
      least && `at least ${size(least)} an hour`,
      most && `at most ${size(most)} an hour`,
      profile.proper_days && `propers for ${count(profile.proper_days, "day")}`,
      cutoff && profile.upgrades_found_files && "upgrades found files",
    ),
  };
}

/** The cutoff can only be what the profile takes. */
function offerCutoffs() {
  const { cutoff_resolution: resolution, cutoff_source: source } = form.elements;
  for (const [set, select] of [["resolutions", resolution], ["sources", source]]) {
    const taken = ["", ...ticked(set).map(String)];
    for (const option of select.options) option.disabled = !taken.includes(option.value);
  }
  source.disabled = !resolution.value;
}

function prepare(_, profile) {
  profile ??= blank;
  for (const set of SETS) for (const box of boxes(set)) box.checked = profile[set].includes(valueOf(box));
  fill(form, {
    languages: languages(profile),
    proper_days: profile.proper_days || "",
    ...Object.fromEntries(WORDS.map((name) => [name, profile[name].join(", ")])),
    ...Object.fromEntries(RATES.map((name) => [name, profile[name] / GIGABYTE || ""])),
  });
  offerCutoffs();
}

const toBody = (values) => ({
  name: values.name,
  ...Object.fromEntries(SETS.map((set) => [set, ticked(set)])),
  ...Object.fromEntries(["languages", ...WORDS].map((name) => [name, entries(values[name])])),
  ...Object.fromEntries(RATES.map((name) => [name, Math.round(values[name] * GIGABYTE)])),
  cutoff_resolution: Number(values.cutoff_resolution) || null,
  cutoff_source: values.cutoff_source || null,
  proper_days: Number(values.proper_days),
  upgrades_found_files: form.elements.upgrades_found_files.checked,
});

form.addEventListener("change", offerCutoffs);
manage({
  noun: "profile",
  addTitle: "Add a profile",
  path: "/api/profiles",
  symbol: "settings",
  onRemoval: "Files that were fetched with it stay as they are.",
  describe,
  prepare,
  toBody,
}, items);
