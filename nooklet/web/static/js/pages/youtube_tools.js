import { api } from "../lib/api.js";
import { byId, pageData, setText, show } from "../lib/dom.js";
import { notice, toast } from "../lib/feedback.js";
import { count, dotted, moment } from "../lib/format.js";
import { confirmThen, onSubmit, textOf } from "../lib/forms.js";

const TOOLS = "/api/youtube/tools";
let state;

function render(reply) {
  const { version, packaged_version, trouble, cookies } = (state = reply);
  const isUpdated = version !== packaged_version;
  setText(byId("version"), dotted(version, isUpdated ? "updated" : "came with Nooklet"));
  byId("version").dataset.tone = isUpdated ? "good" : "";
  setText(byId("revert"), `Go back to ${packaged_version}`);
  show(byId("revert"), isUpdated);
  const outcome = byId("ytdlp").querySelector("[data-outcome]");
  outcome.replaceChildren(trouble ? notice("warn", null, trouble) : "");
  show(outcome, trouble);

  setText(byId("state"), !cookies ? "None" : cookies.is_signed_in ? "Signed in" : "Not signed in");
  byId("state").dataset.tone = !cookies ? "" : cookies.is_signed_in ? "good" : "warn";
  setText(byId("saved"), cookies ? dotted(count(cookies.count, "cookie"), `saved ${moment(cookies.saved_at)}`) : "");
  show(byId("remove"), cookies);
}

onSubmit(byId("ytdlp"), async () => {
  const before = state.version;
  setText(byId("updating"), "Installing, and trying it out…");
  render(await api("POST", `${TOOLS}/update`).finally(() => setText(byId("updating"), "")));
  toast(state.version === before ? `There is no newer yt-dlp than ${before}.` : `yt-dlp ${state.version} is now in use.`);
});
byId("revert").onclick = () =>
  confirmThen(`Go back to yt-dlp ${state.packaged_version}?`, "You can update it again at any time.", "Go back", async () =>
    render(await api("DELETE", `${TOOLS}/update`)),
  );
onSubmit(byId("cookies"), async ({ files: [file], text }) => {
  if (!file && !text.trim()) throw new Error("Pick the file, or paste its text.");
  render(await api("PUT", `${TOOLS}/cookies`, { text: file ? await textOf(file) : text }));
  byId("cookies").reset();
  toast("Saved.");
});
byId("remove").onclick = () =>
  confirmThen("Remove the cookies?", "Nooklet then visits YouTube without an account.", "Remove", async () =>
    render(await api("DELETE", `${TOOLS}/cookies`)),
  );
render(pageData());
