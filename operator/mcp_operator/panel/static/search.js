// Searching servers and their tools. The tools' names are read for the whole namespace when a search begins.

import { read } from "./api.js";
import { button, count, h } from "./dom.js";
import { goTo } from "./scope.js";

const FRESH_MS = 10_000;

let index = {};

/** Calls `onLoad` when names have arrived. Until then, earlier ones of the same namespace serve. */
export function refreshIndex({ scope, revision }, onLoad) {
  const same = index.namespace === scope.namespace;
  if (same && index.revision === revision && Date.now() - index.askedAt < FRESH_MS) return;
  const asked = (index = { namespace: scope.namespace, revision, askedAt: Date.now(), servers: same ? index.servers : null, loading: true });
  read(scope, "tool-names")
    .then(({ servers }) => (asked.servers = new Map(servers.map((server) => [server.id, server]))))
    .catch((error) => (asked.error = error.message))
    .then(() => ((asked.loading = false), onLoad()));
}

export const forgetIndex = () => (index = {});

/** With one row for the whole gateway, agents see `mcp__gateway__<server>__<tool>`. */
export const wordsOf = (query) => query.toLowerCase().replaceAll("mcp__gateway__", "mcp__").split(/\s+/).filter(Boolean);

/** Null if the server doesn't match. Otherwise the tools that made it match, which may be none. */
export function match({ id, serverName, resource = "", target = "", reason = "" }, words) {
  const text = [serverName, resource, target, reason].join(" ").toLowerCase();
  const rest = words.filter((word) => !text.includes(word));
  if (!rest.length) return [];
  // A word such as "mcp" would match every tool by its prefix.
  const has = (tool, word) => (word.includes("__") ? `mcp__${serverName}__${tool}` : tool).toLowerCase().includes(word);
  const tools = index.servers?.get(id)?.tools ?? [];
  if (!rest.every((word) => tools.some((tool) => has(tool, word)))) return null;
  return tools.filter((tool) => rest.some((word) => has(tool, word)));
}

export const isSearching = () => index.loading;

/** What a search of this profile's rows leaves unsaid: matches in other profiles, and tools that nobody knows. */
export function searchNotes({ scope, servers }, words) {
  const others = [...(index.servers?.values() ?? [])].filter((server) => !server.profiles.includes(scope.profile));
  return {
    elsewhere: others.filter((server) => match(server, words)).map(({ serverName, profiles }) => [serverName, profiles[0]]),
    unknown: index.servers ? servers.filter((row) => !index.servers.get(row.id)?.complete).length : 0,
    error: index.error,
  };
}

export function drawSearchNotes({ namespace }, { elsewhere, unknown, error }) {
  const link = ([serverName, profile]) => button(`${serverName} in ${profile}`, () => goTo({ namespace, profile }), ".link");
  return [
    elsewhere.length > 0 && h("p.more", h("span.quiet", `${count(elsewhere.length, "server")} in other profiles:`), elsewhere.slice(0, 10).map(link)),
    error && h("p.more.quiet", `Tools weren't searched. ${error}`),
    unknown > 0 && h("p.more.quiet", `The tools of ${count(unknown, "server")} in this profile aren't all known here.`),
  ];
}
