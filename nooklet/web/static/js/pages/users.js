import { pageData } from "../lib/dom.js";
import { moment } from "../lib/format.js";
import { badge, manage } from "../settings/collection.js";

const users = {
  noun: "user",
  addTitle: "Add a user",
  path: "/api/users",
  listing: "/api/users?limit=500",
  symbol: "user",
  onRemoval: "Their logins, API keys and requests end at once. Their other downloads and their files stay.",
  describe: (user) => ({
    title: user.name,
    detail: `Added ${moment(user.created_at)}`,
    badges: [user.is_admin && badge("Administrator", "accent")],
  }),
  toBody: (values) => ({ ...values, password: values.password || null }),
  prepare: (form, user) => (form.elements.password.required = !user),
};

manage(users, pageData().items);
