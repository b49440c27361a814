// Asking the server. The token stays in the page's own address, and is stored nowhere.

const token = new URLSearchParams(location.search).get("token");
const trouble = document.getElementById("trouble");
const LOST = "Fibona does not answer. If it has stopped, run `fibona serve` again and open the new address.";

export const queryOf = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value != null));
export const address = (path, query = {}) => `/api/${path}?${queryOf({ ...query, token })}`;
export const get = (path, query) => ask(address(path, query));
export const post = (path, body = {}) => ask(address(path), { method: "POST", body: JSON.stringify(body) });

async function ask(url, options) {
  const response = await fetch(url, options).catch(() => Promise.reject(new Error(LOST)));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** Shows an error above the page, or with none, takes it away. */
export function report(error) {
  trouble.textContent = error?.message ?? "";
  trouble.hidden = !error;
}

/** Calls `step` until `signal` aborts: soon again if it returns true. Returns a function that calls it at once. */
export function poll(signal, step) {
  let wake;
  let hurried = false;
  const hurry = () => {
    hurried = true;
    wake?.();
  };
  document.addEventListener("visibilitychange", hurry, { signal });
  (async () => {
    let failed = false;
    while (!signal.aborted) {
      let lively = (hurried = false);
      try {
        lively = await step();
        if (failed) report(null);
        failed = false;
      } catch (error) {
        failed = true;
        if (!signal.aborted) report(error);
      }
      const pause = document.hidden ? 5000 : lively ? 200 : 1500;
      if (!hurried) await new Promise((resolve) => setTimeout((wake = resolve), pause));
    }
  })();
  return hurry;
}

/** Wraps `get` so that of several calls, only the latest is answered. */
export function latestOnly() {
  let latest = 0;
  return (path, query) => {
    const mine = ++latest;
    return get(path, query).then((answer) => (mine === latest ? answer : new Promise(() => {})));
  };
}
