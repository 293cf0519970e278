// The lines of a unified diff. Where one line replaces another, the words that differ are marked.

import { h } from "./dom.js";

const STYLES = { "+": ".added", "-": ".removed", "@": ".hunk" };

function counterpart(lines, position) {
  const sign = (offset) => lines[position + offset]?.[0];
  if (sign(0) === "-" && sign(-1) !== "-" && sign(1) === "+") return lines[position + 1];
  if (sign(0) === "+" && sign(-1) === "-" && sign(-2) !== "-") return lines[position - 1];
}

function marked(line, other) {
  if (!other) return line;
  const [ours, theirs] = [line, other].map((each) => each.slice(1).split(/\b/));
  const most = Math.min(ours.length, theirs.length);
  let [head, tail] = [0, 0];
  while (head < most && ours[head] === theirs[head]) head++;
  while (head + tail < most && ours.at(-1 - tail) === theirs.at(-1 - tail)) tail++;
  const words = (from, to) => ours.slice(from, to).join("");
  return [line[0], words(0, head), h("mark", words(head, ours.length - tail)), words(ours.length - tail)];
}

export function diff(lines) {
  const draw = (line, position) => h(`span${STYLES[line[0]] ?? ""}`, marked(line, counterpart(lines, position)), "\n");
  return h("pre.diff", { tabIndex: 0 }, lines.map(draw));
}
