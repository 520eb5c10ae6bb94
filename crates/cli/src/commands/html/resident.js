// The RSS breakdown that best describes the chosen moment.

function fillResident(moment) {
  if (data.resident.length === 0) {
    byId("resident").replaceChildren(row(["This recording holds no breakdown of RSS."]));
    return;
  }
  const table = data.resident[data.residentAt[moment]];
  const held = (rows) => rows.filter((each) => each.bytes > 0).map(({ name, bytes }) => [name, bytes]);
  const share = ([name, bytes, kind, colour]) => {
    const label = [name, element("span", { className: "quiet" }, kind)];
    return row([label, meter(bytes, table.rss_bytes, colour), size(bytes), percent(bytes, table.rss_bytes)]);
  };
  const shares = [
    ...held(table.tags).map((tag) => [...tag, " tag", PALETTE[0]]),
    ...held(table.others).map((other) => [...other, "", PALETTE[1]]),
  ];
  byId("resident-title").textContent = `RSS at ${elapsed(table.seconds)}: ${size(table.rss_bytes)}`;
  byId("resident").replaceChildren(
    ...shares.sort((a, b) => b[1] - a[1]).map(share),
    ...held(table.notes).map(([name, bytes]) => row([element("span", { className: "quiet" }, name), "", size(bytes), ""])),
  );
}
