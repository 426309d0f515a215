// Moves a token from the fragment to this tab's storage, out of the address bar and its history entry.
{
  const take = () => {
    const fragment = new URLSearchParams(location.hash.slice(1));
    if (!fragment.has("token")) return false;
    window.holdallToken = fragment.get("token");
    fragment.delete("token");
    history.replaceState(null, "", location.pathname + (fragment.size ? `#${fragment}` : ""));
    try {
      sessionStorage.setItem("holdall:token", window.holdallToken);
      return true;
    } catch {
      return false;
    }
  };
  take();
  addEventListener("hashchange", () => take() && location.reload());
}
