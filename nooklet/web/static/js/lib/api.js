// Calls to the HTTP API. A refusal becomes an Error that holds the server's message and code.
export const { base, csrf } = document.documentElement.dataset;
export const isAdmin = "admin" in document.documentElement.dataset;

export function goToLogin() {
  location.assign(`${base}/login?${new URLSearchParams({ next: location.pathname + location.search })}`);
}

export async function api(method, path, body, signal) {
  const headers = { "X-CSRF-Token": csrf };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(base + path, { method, headers, body, signal }).catch(() => {
    throw new Error("Nooklet cannot be reached. Try again in a moment.");
  });
  if (response.status === 401 && path !== "/api/login") goToLogin();
  // A proxy's error page is not JSON.
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  throw Object.assign(new Error(reply?.message ?? `The server answered ${response.status}.`), { code: reply?.code });
}

/** A GET whose `use` is skipped when a later call has overtaken it. */
export function latestOnly(use) {
  let calls = 0;
  return async (path) => {
    const call = ++calls;
    const reply = await api("GET", path);
    if (call === calls) use(reply);
  };
}
