// Signing in to a remote server. The provider's page opens from a link, so the person sees where it leads.

import { post } from "./api.js";
import { gitOpsWarning, openDialog } from "./dialog.js";
import { fill, h, loading, notice, toast } from "./dom.js";

export function logIn(row) {
  const server = { server: row.resource };
  const body = loading(post(row.scope, "login", server), ({ url, issuer, scopes }) => {
    post(row.scope, "finish-login", server).then(
      () => (dialog.close(), toast(`Signed in to ${row.serverName}.`)),
      (error) => fill(body, notice("bad", "", error.message)),
    );
    return [
      h("p", `Every agent that uses ${row.serverName} will act as the account that you sign in with.`),
      scopes.length > 0 && h("p.quiet", `Scopes: ${scopes.join(", ")}`),
      h("p", h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, `Continue at ${issuer}`)),
    ];
  });
  const dialog = openDialog({ title: `Sign in to ${row.serverName}`, scope: row.scope, body: [gitOpsWarning(row), body] });
}
