// Telling a person how things went.
import { byId, h, icon } from "./dom.js";

const ICONS = { good: "check", warn: "alert", bad: "alert" };
const TOAST_TIME = { "": 4000, good: 4000, warn: 10_000, bad: 10_000 };

export function notice(tone, headline, detail) {
  const text = h("p", {}, headline && h("strong", {}, headline), " ", detail);
  return h("div", { class: "notice", "data-tone": tone }, icon(ICONS[tone] ?? "info"), text);
}

/** The result of a Test button. */
export const verdict = ({ ok, finding, remedy }) => notice(ok ? "good" : "bad", finding, remedy);

export function toast(message, tone = "good") {
  const element = notice(tone, null, message);
  byId("toasts").append(element);
  setTimeout(() => element.remove(), TOAST_TIME[tone]);
}

export const complain = (error) => toast(error.message, "bad");

/** Copy a field's text. navigator.clipboard exists only over https, and this works everywhere. */
export function copyFrom(field) {
  field.select();
  if (!document.execCommand("copy")) throw new Error("The browser would not copy it. It is selected, so copy it yourself.");
}

/** For screen readers only. */
export function announce(message) {
  byId("announcer").textContent = message;
}

/** Run `action` unless it is running already. The control is not disabled, so it keeps the focus. */
export async function whileBusy(control, action, onError = complain) {
  if (control.hasAttribute("aria-busy")) return;
  control.setAttribute("aria-busy", "true");
  try {
    await action();
  } catch (error) {
    onError(error);
  } finally {
    control.removeAttribute("aria-busy");
  }
}

export function onPress(button, action) {
  button.addEventListener("click", () => whileBusy(button, action));
  return button;
}
