// The tab's token and its scopes. The service decides: this only hides what would be refused.

import { tab } from "./tab-storage.js";

const KEY = "holdall:token";

export const currentToken = () => window.holdallToken ?? tab.getText(KEY);

/** Without storage the token lasts until a reload. */
export function keepToken(token) {
  window.holdallToken = token;
  if (token) tab.setText(KEY, token);
  else tab.remove(KEY);
}

export function accessOf(token) {
  const { scope, session, tenant } = claimsOf(token);
  const scopes = String(scope).split(" ");
  return {
    tenant,
    session,
    may: (wanted) => scopes.includes(wanted) || scopes.includes("admin"),
    reaches: (id) => !session || id === session,
  };
}

/** What was pasted: a token, or a link that has one and may name a session. */
export function readPasted(text) {
  const fragment = new URLSearchParams(text.split("#")[1]);
  return { token: fragment.get("token") ?? text, session: fragment.get("session") };
}

export const sessionInAddress = () => new URLSearchParams(location.hash.slice(1)).get("session");

/** Changes the address without a navigation. */
export function putInAddress(session) {
  history.replaceState(null, "", session ? `#${new URLSearchParams({ session })}` : location.pathname);
}

function claimsOf(token) {
  try {
    const bytes = atob(token.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    return JSON.parse(new TextDecoder().decode(Uint8Array.from(bytes, (byte) => byte.charCodeAt(0)))) ?? {};
  } catch {
    return {};
  }
}
