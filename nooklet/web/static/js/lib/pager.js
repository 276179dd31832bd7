// Newer and Older, for a list that comes a page at a time.
import { latestOnly } from "./api.js";
import { byId, show } from "./dom.js";
import { complain } from "./feedback.js";

export const lastPage = (total, pageSize) => Math.max(1, Math.ceil(total / pageSize));

export function showPager(element, { page, pageSize, total }, goTo) {
  const last = lastPage(total, pageSize);
  show(element, last > 1);
  element.querySelector("p").textContent = `Page ${page} of ${last}`;
  for (const button of element.querySelectorAll("[data-step]")) {
    const target = page + Number(button.dataset.step);
    button.disabled = target < 1 || target > last;
    button.onclick = () => goTo(target);
  }
}

/** Show the list `name` a page at a time. `onLoad` gets each reply. Returns a function that loads its page afresh. */
export function paged(name, path, toRow, first, pageSize, onLoad = () => {}) {
  let page = 1;
  const load = latestOnly(render);

  function goTo(target) {
    page = target;
    return load(`${path}?limit=${pageSize}&offset=${(page - 1) * pageSize}`).catch(complain);
  }

  function render(reply) {
    const { items, total } = reply;
    onLoad(reply);
    if (page > lastPage(total, pageSize)) return goTo(lastPage(total, pageSize));
    byId(name).replaceChildren(...items.map(toRow));
    show(byId(`no-${name}`), !total);
    showPager(byId(`${name}-pager`), { page, pageSize, total }, goTo);
  }

  render(first);
  return () => goTo(page);
}
