// A server's tools, and the review of those that changed since they were approved.

import { post, read } from "./api.js";
import { openDialog } from "./dialog.js";
import { diff } from "./diff.js";
import { count, fill, h, notice, toast } from "./dom.js";

function tool({ name, description, schema, withheld }) {
  const summary = h("summary", h("code", name), withheld && h("span.badge.warn", "Withheld"), h("span.quiet", description));
  const node = h("details.tool", summary);
  // Schemas are most of the text, so each is drawn when it is first opened.
  node.addEventListener("toggle", () => node.append(h("pre.code", { tabIndex: 0 }, schema)), { once: true });
  return node;
}

export function toolList(row) {
  const node = h("div.tools", h("p.quiet", "Loading tools…"));
  read("tools", { server: row.resource }).then(
    ({ tools }) => fill(node, tools.length ? tools.map(tool) : h("p.quiet", "It offers no tools.")),
    (error) => fill(node, h("p.quiet", error.message)),
  );
  return node;
}

export async function reviewTools(row, writable) {
  let review;
  try {
    review = await read("tools", { server: row.resource });
  } catch (error) {
    return toast(error.message);
  }
  const { changes, digest, pinned } = review;
  const change = ({ name, kind, lines, note }) =>
    h("section", h("h3", h("code", name), h("span.badge", kind)), note && h("p.quiet", note), lines.length > 0 && diff(lines));

  async function accept() {
    await post("accept-tools", { server: row.resource, digest });
    toast(`Accepted ${count(changes.length, "change")} to the tools of ${row.serverName}.`);
  }

  openDialog({
    title: `Tool changes in ${row.serverName}`,
    body: [
      h("p.quiet", "Agents follow what a tool says about itself. Accept approves what is shown here, and no later change."),
      pinned &&
        notice(
          "warn",
          "These tools are approved in Git",
          h("p", "Replace tools.approved with the output of ", h("code", `kubectl mcp tools ${row.resource} --pin`), "."),
        ),
      changes.length ? changes.map(change) : h("p", "Nothing differs from the approved tools any more."),
    ],
    label: "Accept",
    wide: true,
    action: writable && !pinned && changes.length > 0 ? accept : null,
  });
}
