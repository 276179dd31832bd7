import { base } from "../lib/api.js";
import { byId, pageData, setText, show } from "../lib/dom.js";
import { copyFrom, onPress, toast } from "../lib/feedback.js";
import { dotted, moment } from "../lib/format.js";
import { manage } from "../settings/collection.js";

let issuedId;

const keys = {
  noun: "key",
  addTitle: "New API key",
  path: "/api/keys",
  listing: "/api/keys?limit=500",
  symbol: "key",
  fixed: true,
  onRemoval: "Any program that uses this key is locked out at once.",
  describe: (key) => ({
    title: key.name,
    detail: dotted(`${key.prefix}…`, key.last_used_at ? `last used ${moment(key.last_used_at)}` : "never used"),
  }),
  created({ id, key }) {
    issuedId = id;
    byId("issued-key").value = key;
    show(byId("issued"), true);
    byId("key").addEventListener("close", () => byId("copy").focus(), { once: true });
  },
  removed({ id }) {
    if (id !== issuedId) return;
    byId("issued-key").value = "";
    show(byId("issued"), false);
  },
};

onPress(byId("copy"), () => {
  copyFrom(byId("issued-key"));
  toast("Copied.");
});

const secure = location.protocol === "https:";
setText(byId("own-host"), location.hostname);
setText(byId("own-port"), location.port || (secure ? "443" : "80"));
setText(byId("own-ssl"), secure ? "On" : "Off");
setText(byId("own-base"), base || "Leave it empty");
manage(keys, pageData().items);
