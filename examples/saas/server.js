// All that a SaaS backend does for Holdall: create sessions and mint tokens. No file passes through it.
// It reads HOLDALL_URL and HOLDALL_SECRET, or else .holdall/dev.json in the current folder.

import { createHmac } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:http";

const { PORT = 3000, HOLDALL_URL, HOLDALL_SECRET } = process.env;
const holdall = HOLDALL_URL
  ? { url: HOLDALL_URL, secret: HOLDALL_SECRET }
  : JSON.parse(readFileSync(".holdall/dev.json", "utf8"));

function mint(claims, seconds) {
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const exp = Math.floor(Date.now() / 1000) + seconds;
  const signed = `${encode({ alg: "HS256", typ: "JWT" })}.${encode({ aud: "holdall", exp, ...claims })}`;
  return `${signed}.${createHmac("sha256", holdall.secret).update(signed).digest("base64url")}`;
}

// Your login goes here: find the request's user, and refuse a conversation that is not theirs.
// `local` is the tenant that the workbench of `holdall dev` shows.
function conversationOf(_request) {
  return { tenant: "local", session: "saas-example" };
}

async function ensureSession({ tenant, session }) {
  const response = await fetch(`${holdall.url}/api/sessions`, {
    method: "POST",
    headers: {
      Authorization: `Bearer ${mint({ tenant, scope: "admin" }, 60)}`,
      "Content-Type": "application/json",
    },
    body: JSON.stringify({ session_id: session }),
  });
  const { code, detail } = await response.json();
  if (!response.ok && code !== "session_exists") throw new Error(detail);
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
      const conversation = conversationOf(request);
      await ensureSession(conversation);
      return ["application/json", JSON.stringify({ url: holdall.url, id: conversation.session })];
    },
  ],
  // The token is for one session, lasts 15 minutes, and has only the scopes that a chat user needs.
  [
    "POST /token",
    (request) => ["text/plain", mint({ ...conversationOf(request), scope: "read upload message" }, 900)],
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
