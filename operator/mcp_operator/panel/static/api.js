// Calls to the panel. Each names its scope, `{namespace, profile}`, because the address bar can change under a dialog.

export class Refusal extends Error {
  constructor(status, { code, message, details }) {
    super(message);
    Object.assign(this, { status, code, details: details ?? {} });
  }
}

export const signIn = (token) => sessionStorage.setItem("token", token.trim());
export const signOut = () => sessionStorage.removeItem("token");
export const hasToken = () => Boolean(sessionStorage.getItem("token"));

/** Moves the token out of the address, so that a link that someone shares doesn't hold it. */
export function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  signIn(token);
  history.replaceState(null, "", location.pathname + location.search);
}

async function send(path, query, { body, signal }) {
  const token = encodeURI(sessionStorage.getItem("token") ?? "");
  let response, answer;
  try {
    response = await fetch(`api/panel/${path}?${new URLSearchParams(query)}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      signal,
      cache: "no-store", // or a browser makes a second tab's request wait for the first's long one
    });
    answer = await response.json();
  } catch {
    const doubt = body ? " The change may or may not have been made." : "";
    throw new Refusal(0, { message: `The panel doesn't answer. Check that it is still running.${doubt}` });
  }
  if (response.ok) return answer;
  const refusal = new Refusal(response.status, { ...answer, message: answer.error });
  if (refusal.status === 401) dispatchEvent(new CustomEvent("unauthorized", { detail: refusal }));
  throw refusal;
}

export const read = (scope, path, query, signal) => send(path, { ...scope, ...query }, { signal });
export const post = (scope, path, body) => send(path, scope, { body });
