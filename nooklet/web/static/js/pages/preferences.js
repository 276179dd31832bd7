import { api } from "../lib/api.js";
import { byId, pageData } from "../lib/dom.js";
import { toast } from "../lib/feedback.js";
import { MEGABYTE } from "../lib/format.js";
import { fill, onSubmit } from "../lib/forms.js";

const form = byId("preferences");

function render(preferences) {
  fill(form, {
    ...preferences,
    speed_limit: preferences.speed_limit / MEGABYTE || null,
    quarantine_days: preferences.quarantine_days || null,
    categories: preferences.categories.join(", "),
    allowed_hosts: preferences.allowed_hosts.join("\n"),
  });
}

onSubmit(form, async (values) => {
  const saved = await api("PATCH", "/api/preferences", {
    ...values,
    speed_limit: Math.round(values.speed_limit * MEGABYTE),
    quarantine_days: values.quarantine_days ?? 0,
    categories: values.categories.split(","),
    allowed_hosts: values.allowed_hosts.split(/[\s,]+/),
  });
  render(saved);
  toast("Saved.");
});
render(pageData());
