// All that a SaaS backend does for Holdall: create sessions and mint tokens. No file passes through it.
// It reads HOLDALL_URL and HOLDALL_SECRET, or else what `holdall dev` wrote in the repository's root.

import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { Holdall } from "@holdall/browser";
import { mintToken } from "@holdall/browser/server";

const { PORT = 3000, HOLDALL_URL, HOLDALL_SECRET } = process.env;
const { url, secret } = HOLDALL_URL
  ? { url: HOLDALL_URL, secret: HOLDALL_SECRET }
  : JSON.parse(readFileSync(new URL("../../.holdall/dev.json", import.meta.url), "utf8"));

// Your login and your database go here: find the request's user, and their conversation's session.
// `local` is the tenant that the workbench of `holdall dev` shows.
const onlyUser = { tenant: "local", session: "saas-example" };
const userOf = (_request) => onlyUser;

/** Gives the user a new session if theirs was closed or deleted, or never made. */
async function ensureSession(user) {
  const token = () => mintToken({ secret, tenant: user.tenant, allSessions: true, scope: "admin" });
  const holdall = new Holdall({ url, token, retries: { attempts: 3 } });
  const { session } = user;
  try {
    if ((await holdall.session(session).info()).state === "open") return;
  } catch (error) {
    if (error.code !== "session_not_found") throw error;
  }
  const { id } = await holdall.createSession({ session_id: session }).catch((error) => {
    if (error.code !== "session_exists") throw error;
    return holdall.createSession();
  });
  user.session = id;
}

const file = (type, path) => () => [type, readFileSync(new URL(path, import.meta.url))];
const library = "node_modules/@holdall/browser/client";

const routes = new Map([
  ["GET /", file("text/html", "index.html")],
  ["GET /app.js", file("text/javascript", "app.js")],
  ...readdirSync(new URL(library, import.meta.url)).map((name) => [
    `GET /holdall/${name}`,
    file("text/javascript", `${library}/${name}`),
  ]),
  [
    "POST /conversation",
    async (request) => {
      const user = userOf(request);
      // A user's tabs ask at the same moment, and must get the same session.
      await (user.checking ??= ensureSession(user).finally(() => (user.checking = null)));
      return ["application/json", JSON.stringify({ url, id: user.session })];
    },
  ],
  // The token is for one session, lasts 15 minutes, and has only the scopes that a chat user needs.
  [
    "POST /token",
    (request) => {
      const { tenant, session } = userOf(request);
      return [
        "text/plain",
        mintToken({ secret, tenant, session, scope: "read upload message", ttlSeconds: 900 }),
      ];
    },
  ],
]);

createServer(async (request, response) => {
  const route = routes.get(`${request.method} ${request.url.split("?")[0]}`);
  if (!route) return response.writeHead(404).end();
  try {
    const [type, body] = await route(request);
    response
      .writeHead(200, { "Content-Type": `${type}; charset=utf-8`, "Cache-Control": "no-store" })
      .end(body);
  } catch (error) {
    console.error(error);
    response.writeHead(502).end("Holdall could not be asked.");
  }
}).listen(PORT, "127.0.0.1", () => console.log(`Open http://localhost:${PORT}`));
