// The things that both Settings and the checklist add.
import { byId } from "../lib/dom.js";
import { count, dotted } from "../lib/format.js";
import { badge } from "./collection.js";
import { callsOf, isUsedUp, usageOf } from "./usage.js";

const GIGABYTE = 1e9;
const CONTENTS = { movies: "Films", tv: "Series", youtube: "YouTube videos", other: "Anything else" };

export const servers = {
  noun: "server",
  addTitle: "Add a server",
  path: "/api/servers",
  symbol: "server",
  testable: true,
  testedOnSave: true,
  onRemoval: "Downloads go on with the other servers, or wait for a new one.",
  describe: (server) => ({
    title: server.host,
    detail: dotted(`Port ${server.port}`, server.username, count(server.connections, "connection"), `priority ${server.priority}`),
    badges: [!server.tls && badge("Not encrypted", "warn"), isUsedUp(server) && badge("Quota reached", "bad")],
  }),
  more: usageOf,
  // To the API, null keeps a value. An emptied box means what its placeholder says.
  toBody: (values, server) => ({
    ...values,
    port: values.port ?? (server && (values.tls ? 563 : 119)),
    password: values.password || null,
    connections: values.connections ?? Number(byId("server-connections").placeholder),
    priority: values.priority ?? 0,
    quota: Math.round(values.quota * GIGABYTE),
  }),
  prepare({ elements }, server) {
    elements.quota.value = server?.quota / GIGABYTE || "";
  },
};

export const indexers = {
  noun: "indexer",
  addTitle: "Add an indexer",
  path: "/api/indexers",
  symbol: "search",
  testable: true,
  testedOnSave: true,
  onRemoval: "Nooklet stops searching it, and forgets its API key.",
  describe: (indexer) => ({
    title: indexer.name,
    detail: indexer.url,
    badges: [(indexer.searches.resting_until || indexer.grabs.resting_until) && badge("Backing off", "warn")],
  }),
  more: callsOf,
  toBody: (values) => ({ ...values, key: values.key || null, daily_searches: values.daily_searches ?? 0, daily_grabs: values.daily_grabs ?? 0 }),
  prepare({ elements }, indexer) {
    for (const name of ["daily_searches", "daily_grabs"]) elements[name].value = indexer?.[name] || "";
  },
};

export const destinations = {
  noun: "destination",
  addTitle: "Add a destination",
  path: "/api/destinations",
  symbol: "folder",
  testable: true,
  testedOnSave: true,
  onRemoval: "Nooklet forgets this destination. Its files stay where they are.",
  describe: (destination) => ({
    title: destination.name,
    detail: dotted(CONTENTS[destination.kind], destination.path),
    badges: [destination.is_default && badge("Default", "accent")],
  }),
  prepare({ elements }, destination) {
    elements.kind.disabled = destination?.is_default;
    elements.path.required = !destination?.is_default;
  },
};
