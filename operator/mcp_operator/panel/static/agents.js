// The profile's McpAgents: what each may use, and a switch that cuts it off.

import { report } from "./actions.js";
import { post } from "./api.js";
import { gitOpsWarning, openDialog } from "./dialog.js";
import { button, count, h, notice } from "./dom.js";

const codes = (globs) => globs.flatMap((glob, position) => [position > 0 && ", ", h("code", glob)]);

function rule({ servers, tools, resources, prompts, whole, readOnly, when }) {
  const kind = readOnly ? "read-only tools" : "tools";
  const named = (noun, globs) => globs.length > 0 && (globs.includes("*") ? [`all ${noun}`] : [`the ${noun} `, codes(globs)]);
  const ofTools = named(kind, tools);
  const parts = [ofTools && [ofTools, when && [" when ", h("code", when)]], named("resources", resources), named("prompts", prompts)];
  const granted = whole ? "all tools, resources and prompts" : parts.filter(Boolean).map((part, position) => [position > 0 && "; ", part]);
  return h("div", h("dt", codes(servers)), h("dd", granted));
}

function toggle(agent, scope, refresh) {
  const verb = agent.enabled ? "Disable" : "Enable";
  const consequence = agent.enabled
    ? "The gateway refuses its token and ends its open calls. Its rules stay, and other agents are not affected."
    : "The gateway accepts its token again, with the access that its rules grant.";
  openDialog({
    title: `${verb} ${agent.name}?`,
    scope,
    body: [gitOpsWarning(agent), h("p", consequence)],
    label: verb,
    danger: agent.enabled,
    async action() {
      report(`${verb}d ${agent.name}`, await post(scope, "set-agent-enabled", { name: agent.name, id: agent.id, enabled: !agent.enabled }));
      refresh();
    },
  });
}

function row(agent, { allowed, current, onToggle }) {
  const { callsPerMinute, openCalls } = agent.limits;
  const limits = [callsPerMinute && `${count(callsPerMinute, "call")} a minute`, openCalls && `${openCalls} at once`];
  const isFine = ["Ready", "Disabled"].includes(agent.reason);
  const tone = !current ? "" : agent.reason === "Ready" ? ".ok" : isFine || agent.reason === "Pending" ? "" : ".error";
  const switched = { name: agent.id, role: "switch", ariaChecked: String(agent.enabled), ariaLabel: `${agent.name} is enabled` };
  return h(
    "li.server",
    { ariaLabel: agent.name },
    h(
      "div.headline.agent",
      h("div.title", h("strong", agent.name), agent.managedBy && h("span.badge", agent.managedBy)),
      h(`span.state${tone}`, current || !isFine ? agent.reason : `Was ${agent.reason.toLowerCase()}`),
      h("span.target", [agent.proof, ...limits].filter(Boolean).join(" · ")),
      h("div.controls", button("", onToggle, ".switch", { ...switched, disabled: !allowed })),
    ),
    !isFine && h("div.row-problem.warn", h("p", agent.message)),
    h("dl.rules", agent.rules.map(rule)),
  );
}

export function drawAgents({ agents, sharedToken, allowed }, { scope, operator }, { refresh }) {
  const view = (agent) => ({ allowed, current: operator.state === "running", onToggle: () => toggle(agent, scope, refresh) });
  const empty = h("div.empty", h("h2", "No McpAgents in this profile"), h("p.quiet", "An McpAgent gives one caller a token and access rules of its own."));
  return [
    h("p.quiet", count(agents.length, "agent")),
    operator.state !== "running" && notice("warn", "", h("p", operator.message)),
    agents.length ? h("ul.servers", { ariaLabel: "Agents" }, agents.map((agent) => row(agent, view(agent)))) : empty,
    sharedToken && h("p.quiet", "The profile's shared token also opens every server. To turn it off, set ", h("code", "sharedToken: false"), "."),
  ];
}
