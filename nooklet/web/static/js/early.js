// On a slow line, people type and choose before a page's script has come and filled its form. Do it again then.
{
  const entered = new Map();
  const stateOf = (control) => (/^(checkbox|radio)$/.test(control.type) ? "checked" : "value");
  const note = ({ target }) => {
    entered.delete(target); // of a group of radios, the last one chosen must come last
    if (target.type !== "file") entered.set(target, target[stateOf(target)]);
  };
  addEventListener("input", note);
  addEventListener("DOMContentLoaded", () => {
    removeEventListener("input", note);
    for (const [control, state] of entered) {
      control[stateOf(control)] = state;
      for (const type of ["input", "change"]) control.dispatchEvent(new Event(type, { bubbles: true }));
    }
  });
}
