import { pageData } from "../lib/dom.js";
import { dotted } from "../lib/format.js";
import { manage } from "../settings/collection.js";
import { lastTry } from "../settings/last_try.js";

const asLines = (mappings) => mappings.map(({ local, remote }) => `${local} => ${remote}`);

function asMapping(line) {
  const [local, remote, ...more] = line.split(/[=-]>|→/);
  if (!remote || more.length) throw new Error(`Write "${line.trim()}" as two paths with => between them.`);
  return { local, remote };
}

const mediaServers = {
  noun: "media-server",
  addTitle: "Add a media server",
  path: "/api/media-servers",
  symbol: "play",
  testable: true,
  testedOnSave: true,
  onRemoval: "Nooklet stops telling it about new files, and forgets its token.",
  describe: ({ name, url, mappings }) => ({ title: name, detail: dotted(url, ...asLines(mappings)) }),
  more: lastTry,
  toBody: (values) => ({
    ...values,
    token: values.token || null,
    mappings: values.mappings.split("\n").filter((line) => line.trim()).map(asMapping),
  }),
  prepare({ elements }, server) {
    elements.token.required = !server;
    elements.mappings.value = asLines(server?.mappings ?? []).join("\n");
  },
};

manage(mediaServers, pageData().items);
