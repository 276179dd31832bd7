// Taking over the servers and preferences in another downloader's settings file.
import { api } from "../lib/api.js";
import { byId, h, show } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { openDialog, textOf } from "../lib/forms.js";

function showOutcome({ added, skipped, applied, left_out: leftOut }) {
  const taken = [...added.map(({ host, quota }) => (quota ? `${host}, with its quota` : host)), ...applied];
  for (const [id, lines] of [["adopted-taken", taken], ["adopted-left", [...skipped, ...leftOut]]]) {
    byId(id).querySelector("ul").replaceChildren(...lines.map((line) => h("li", {}, line)));
    show(byId(id), lines.length);
  }
  byId("adopted-title").textContent = `Adopted ${count(added.length, "server")}`;
  byId("adopted").showModal();
}

export function adoptServers(afterwards) {
  openDialog("adopt", {
    async submit({ files: [file], text }) {
      if (!file && !text.trim()) throw new Error("Pick the file, or paste its text.");
      const reply = await api("POST", "/api/servers/adopt", { text: file ? await textOf(file) : text });
      if (!reply.added.length && !reply.applied.length) throw new Error(reply.skipped.join(" ") || "It names no server.");
      await afterwards();
      byId("adopt").close();
      showOutcome(reply);
    },
  });
}
