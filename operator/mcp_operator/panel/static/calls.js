// What agents have called: a plot of each server's last hour, and the most recent calls.

import { button, count, duration, fill, h, notice } from "./dom.js";

const SHOWN = 100;
const HEIGHT = 40;
const OUTCOMES = {
  ok: ["OK", ""],
  tool_error: ["Tool error", ".bad"],
  error: ["Error", ".bad"],
  unavailable: ["Unavailable", ".bad"],
  timeout: ["Timed out", ".bad"],
  refused: ["Refused", ".warn"],
  limited: ["Limited", ".warn"],
  cancelled: ["Cancelled", ""],
};

let onlyProblems = false;

export const callFilter = () => onlyProblems;

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const clock = (seconds, timeStyle = "medium") => new Date(seconds * 1000).toLocaleTimeString("en-GB", { timeStyle });

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, children);
}

/** One stacked bar for each minute. `layers` maps a class to its values. The minutes before `since` aren't known. */
function plot(label, layers, describe, { start, since }) {
  const totals = Object.values(layers)[0].map((_, minute) => sum(Object.values(layers).map((values) => values[minute])));
  const scale = HEIGHT / (Math.max(...totals) || 1);
  const unknown = Math.max(Math.floor((since - start) / 60), 0);
  function bar(total, x) {
    let y = HEIGHT;
    const part = ([name, values]) => svg("rect", { class: name, x, width: 0.8, y: (y -= values[x] * scale), height: values[x] * scale });
    return total > 0 && svg("g", {}, svg("title", {}, `${clock(start + x * 60, "short")}: ${describe(x)}`), Object.entries(layers).map(part));
  }
  return svg(
    "svg",
    { class: "plot", role: "img", "aria-label": label, viewBox: `0 0 ${totals.length} ${HEIGHT}`, preserveAspectRatio: "none" },
    svg("rect", { class: "unknown", width: unknown, height: HEIGHT }, svg("title", {}, "Before the gateway started")),
    totals.map(bar),
  );
}

function serverCard({ name, calls, errors, refused, seconds }, period) {
  const sent = calls.map((all, minute) => all - refused[minute]);
  const means = seconds.map((total, minute) => total / (sent[minute] || 1));
  const problems = (failed, denied) => [failed > 0 && count(failed, "error"), denied > 0 && `${denied.toLocaleString("en")} refused`];
  const [failed, denied] = problems(sum(errors), sum(refused));
  const inMinute = (x) => [count(calls[x], "call"), ...problems(errors[x], refused[x])].filter(Boolean).join(", ");
  return h(
    "li.card",
    { ariaLabel: name },
    h("strong", name),
    h("p", count(sum(calls), "call"), failed && h("span.badge.bad", failed), denied && h("span.badge.warn", denied)),
    plot("Calls in each minute", { bad: errors, warn: refused, accent: sent.map((all, x) => all - errors[x]) }, inMinute, period),
    h("p", sum(sent) ? `${duration(sum(seconds) / sum(sent))} on average` : "No call reached it"),
    plot("Mean duration in each minute", { quiet: means }, (x) => duration(means[x]), period),
  );
}

function callRow({ time, agent, subject, server, tool, outcome, seconds }) {
  const [label, tone] = OUTCOMES[outcome] ?? [outcome, ""];
  return h(
    "tr",
    h("td.quiet", { title: new Date(time * 1000).toISOString() }, Date.now() / 1000 - time > 86400 && `${new Date(time * 1000).toLocaleDateString()} `, clock(time)),
    h("td", { title: subject }, agent || h("span.quiet", "shared token")),
    h("td", server || h("span.quiet", "none")),
    h("td", h("code", tool)),
    h("td", tone ? h(`span.badge${tone}`, label) : label),
    h("td.number", duration(seconds)),
  );
}

export function drawCalls({ period, missing, recent, servers, start, since }, _, { again }) {
  const shown = recent.filter(({ outcome }) => !onlyProblems || OUTCOMES[outcome]?.[1]).slice(0, SHOWN);
  const filter = (name, value) => button(name, () => ((onlyProblems = value), again()), "", { name, ariaPressed: String(onlyProblems === value) });
  const head = h("tr", ["Time", "Agent", "Server", "Tool", "Outcome"].map((name) => h("th", name)), h("th.number", "Duration"));
  return [
    h("p.quiet", period),
    missing.map((problem) => notice("warn", "", h("p", problem))),
    servers.length > 0 && [h("h2", `The last ${servers[0].calls.length} minutes`), h("ul.cards", servers.map((server) => serverCard(server, { start, since })))],
    h("div.toolbar", h("h2", "Recent calls"), h("div.filters", filter("All", false), filter("Failed or refused", true))),
    shown.length
      ? h("div.servers.scrolling", h("table.calls", h("thead", head), h("tbody", shown.map(callRow))))
      : h("div.empty", h("h2", recent.length ? "No recent call failed or was refused" : "No calls yet")),
  ];
}
