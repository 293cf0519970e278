// Calls to the panel, for the namespace and profile in the address bar.

export class Refusal extends Error {
  constructor(status, { code, message, details }) {
    super(message);
    Object.assign(this, { status, code, details: details ?? {} });
  }
}

export const signIn = (token) => sessionStorage.setItem("token", token.trim());
export const hasToken = () => Boolean(sessionStorage.getItem("token"));

/** Moves the token out of the address, so that a link that someone shares doesn't hold it. */
export function takeTokenFromAddress() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  signIn(token);
  history.replaceState(null, "", location.pathname + location.search);
}

async function send(path, { query = {}, body, signal }) {
  const search = new URLSearchParams({ ...Object.fromEntries(new URLSearchParams(location.search)), ...query });
  const token = encodeURI(sessionStorage.getItem("token") ?? "");
  try {
    const response = await fetch(`api/${path}?${search}`, {
      method: body ? "POST" : "GET",
      headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
      body: body && JSON.stringify(body),
      signal,
    });
    return { status: response.status, answer: await response.json() };
  } catch {
    throw new Refusal(0, { message: "The panel doesn't answer. Check that it is still running." });
  }
}

function accept({ status, answer }) {
  if (answer.result?.error) throw new Refusal(status, answer.result.error);
  if (status !== 200) throw new Refusal(status, { ...answer, message: answer.error });
  return answer;
}

export const read = async (path, query, signal) => accept(await send(`panel/${path}`, { query, signal }));
export const post = async (path, body) => accept(await send(`panel/${path}`, { body }));

export async function rpc(method, payload) {
  const body = { type: "client-request", rpcId: "page", method: "mcp-client-manager", payload: { method, payload } };
  return accept(await send("mcp-client-manager", { body })).result.value;
}
