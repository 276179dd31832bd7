import { pageData } from "../lib/dom.js";
import { dotted } from "../lib/format.js";
import { manage } from "../settings/collection.js";
import { lastTry } from "../settings/last_try.js";

const TOPICS = pageData().topics;

const targets = {
  noun: "target",
  addTitle: "Add a target",
  path: "/api/notifications",
  symbol: "bell",
  testable: true,
  onRemoval: "Nooklet sends nothing more there, and forgets its URL.",
  describe: ({ name, service, topics }) => ({
    title: name,
    detail: dotted(service, topics.map((topic) => TOPICS[topic]).join(", ") || "no topics"),
  }),
  more: lastTry,
  toBody: ({ name, url, enabled, ...ticked }) => ({ name, url: url || null, enabled, topics: Object.keys(TOPICS).filter((topic) => ticked[topic]) }),
  prepare({ elements }, target) {
    Object.assign(elements.url, { required: !target, placeholder: target ? "Unchanged" : "" });
    if (target) for (const topic of Object.keys(TOPICS)) elements[topic].checked = target.topics.includes(topic);
  },
};

manage(targets, pageData().targets.items);
