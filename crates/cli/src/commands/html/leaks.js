// The suspected leaks, or why there are none.

function fillLeaks() {
  if (!data.leaks) return;
  const quiet = (text) => element("div", { className: "quiet", title: text }, text);
  const leak = (isSure) => ({ function: name, stack: callers, tag, bytes, bytes_per_second: rate, limit }) => row([
    [
      element("button", { onclick: () => showCallers(name), title: name, className: isSure ? "leak" : "" }, name),
      callers.length > 0 ? quiet(`from ${callers.join(" ← ")}`) : "",
      limit ? quiet(`reaches ${limit.name} (${size(limit.bytes)}) in ${elapsed(limit.seconds)}`) : "",
      isSure ? "" : quiet("It grows, but it is too early to tell."),
    ],
    element("span", { className: "quiet" }, tag), size(bytes), `${size(rate)}/s`,
  ]);
  const rows = [...data.leaks.leaks.map(leak(true)), ...data.leaks.undecided.map(leak(false))];
  byId("leaks").replaceChildren(...rows.length > 0 ? [row(["function", "tag", "holds", "grows by"], "th"), ...rows] : []);
  byId("leaks-note").textContent = data.leaks.verdict;
  byId("leaks-section").className = data.leaks.leaks.length > 0 ? "alarming" : "";
  byId("leaks-section").hidden = false;
}
