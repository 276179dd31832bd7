// The answers to the question about a download that is held for review.
import { api, isAdmin } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { onPress } from "../lib/feedback.js";
import { dotted, duration, size } from "../lib/format.js";

export function reviewControls({ id, review }) {
  const answer = (reply) => api("POST", `/api/downloads/${id}/review`, reply);
  const barred = review.choices.filter((choice) => choice.needs_admin && !isAdmin);
  const suggested = review.choices.find((choice) => !barred.includes(choice));
  const buttons = review.choices.map((choice) => {
    const look = choice === suggested ? "button primary" : "button";
    const button = h("button", { class: look, title: spelledOut(choice), disabled: barred.includes(choice) }, choice.label);
    return onPress(button, () => answer({ choice: choice.id }));
  });
  return [
    h("div", { class: "review-choices", role: "group", "aria-label": "Answers" }, buttons),
    ...barred.map(({ label }) => h("p", { class: "hint" }, `Only an administrator may choose “${label}”, because the file in the library may be better.`)),
    ...(review.slots.length ? [ownAnswer(review, answer)] : []),
  ];
}

const spelledOut = ({ assignments }) =>
  Object.entries(assignments).map(([path, slots]) => `${path} → ${slots.join(" + ")}`).join("\n") || null;

/** Every video, set to what the suggested answer makes of it. */
function ownAnswer({ videos, slots, choices: [suggested] }, answer) {
  const pickers = videos.map(({ path }) => {
    const guess = (suggested.assignments[path] ?? []).filter((slot) => slots.includes(slot)).join(" + ");
    const options = [...new Set(["", ...slots, guess])].map((value) =>
      h("option", { value, selected: value === guess }, value || "Leave out"),
    );
    return h("select", { class: "input", "aria-label": `Import ${path} as` }, options);
  });
  const lines = videos.map((video, place) => {
    const facts = h("span", { class: "muted" }, dotted(size(video.size), video.seconds && duration(video.seconds)));
    return h("li", {}, h("p", {}, h("code", {}, video.path), " ", facts), pickers[place]);
  });
  const chosen = () => videos.map(({ path }, place) => [path, pickers[place].value.split(" + ").filter(Boolean)]);
  const submit = onPress(h("button", { class: "button" }, "Import as chosen"), () =>
    answer({ assignments: Object.fromEntries(chosen()) }),
  );
  return h("details", { class: "review-videos" }, h("summary", {}, "Choose for each video"), h("ul", {}, lines), submit);
}
