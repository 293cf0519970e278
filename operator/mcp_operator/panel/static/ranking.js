// The tools that best fit the search, ranked as `find_tools` ranks them for agents.

import { read } from "./api.js";
import { h } from "./dom.js";

const TYPING_MS = 250;

let ranking = {};

/** The answer for this query, once there is one. `onLoad` is called when it arrives. */
export function rankedTools({ scope, revision }, query, onLoad) {
  const key = JSON.stringify([scope, query]);
  if (ranking.key !== key || (ranking.revision !== revision && !ranking.loading)) {
    clearTimeout(ranking.timer);
    const asked = (ranking = { key, revision, loading: Boolean(query), answer: ranking.key === key ? ranking.answer : null });
    const ask = () =>
      read(scope, "search-tools", { query })
        .catch((error) => ({ tools: [], error: error.message }))
        .then((answer) => (Object.assign(asked, { answer, loading: false }), onLoad()));
    if (query) asked.timer = setTimeout(ask, TYPING_MS);
  }
  return ranking.answer;
}

export function drawRankedTools({ tools, error }) {
  if (error) return h("p.more.quiet", `Tools weren't ranked. ${error}`);
  const item = ({ serverName, name, description }) => h("li", h("code", name), h("span.quiet", ` of ${serverName}`), h("p.quiet", description));
  return tools.length > 0 && h("section.ranked", h("h2", "Tools that fit best"), h("ol", tools.map(item)));
}
