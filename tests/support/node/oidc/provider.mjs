// oidc-provider on a loopback port. The routes under /test/ are for tests/support/oidc.py.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { setTimeout } from "node:timers/promises";
import Provider, { errors } from "oidc-provider";

const settings = JSON.parse(process.argv[2]);
const tokenRequests = [];
const grants = new Set();
const secrets = [];
let keys = [];
let provider, serve;

function rotateKey(keepOld) {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  keys = [{ ...key, kid: randomUUID() }, ...(keepOld ? keys : [])];
  provider = new Provider(settings.issuer, {
    jwks: { keys },
    clients: settings.clients,
    clockTolerance: 0,
    cookies: { keys: ["cookie-key"] },
    rotateRefreshToken: true,
    extraTokenClaims: () => settings.claims,
    ttl: { AccessToken: () => settings.lifetime, ClientCredentials: () => settings.lifetime },
    features: {
      clientCredentials: { enabled: true },
      registration: { enabled: settings.registration },
      revocation: { enabled: true },
      resourceIndicators: {
        enabled: true,
        defaultResource(ctx, client, oneOf) {
          if (oneOf) return oneOf;
          throw new errors.InvalidTarget("resource is required");
        },
        getResourceServerInfo: (ctx, audience) => ({ audience, scope: "read write", accessTokenFormat: "jwt" }),
      },
    },
  });
  provider.use(async (ctx, next) => {
    await next();
    if (ctx.oidc?.route === "token") {
      tokenRequests.push({ ...ctx.oidc.body, error: ctx.body.error_detail ?? ctx.body.error ?? null });
      secrets.push(...[ctx.body.access_token, ctx.body.refresh_token].filter(Boolean));
    }
    if (ctx.oidc?.route === "token") await setTimeout(1000 * (settings.delay ?? 0));
    // Its pages import a web font, and a test's browser must stay on loopback.
    if (typeof ctx.body === "string") ctx.body = ctx.body.replace(/@import url\(.*?\);/g, "");
  });
  provider.on("grant.saved", (grant) => grants.add(grant.jti));
  provider.on("grant.revoked", (ctx, id) => grants.delete(id));
  serve = provider.callback();
}

const controls = {
  state: () => ({ tokenRequests, secrets, grants: grants.size }),
  forget: () => void (grants.clear(), (tokenRequests.length = 0)),
  set: (changes) => Object.assign(settings, changes),
  rotate: ({ keepOld }) => rotateKey(keepOld),
  async revoke() {
    for (const id of grants) await provider.RefreshToken.revokeByGrantId(id);
    grants.clear();
  },
};

rotateKey(false);
createServer(async (request, response) => {
  if (request.url.startsWith("/test/")) {
    response.end(JSON.stringify((await controls[request.url.slice(6)](await json(request))) ?? null));
  } else if (settings.down) {
    if (request.url === "/token") tokenRequests.push({ error: "down" });
    response.writeHead(503).end();
  } else {
    serve(request, response);
  }
}).listen(new URL(settings.issuer).port, "127.0.0.1");
