// The RSS breakdown that best describes the chosen moment.

function fillResident(moment) {
  if (data.resident.length === 0) {
    byId("resident").replaceChildren(row(["This recording holds no breakdown of RSS."]));
    return;
  }
  const table = data.resident[data.residentAt[moment]];
  const share = ([name, bytes, kind, colour]) => {
    const label = [name, element("span", { className: "quiet" }, kind)];
    return row([label, meter(bytes, table.rss, colour), size(bytes), percent(bytes, table.rss)]);
  };
  const shares = [
    ...table.tags.map((tag) => [...tag, " tag", PALETTE[0]]),
    ...table.others.map((other) => [...other, "", PALETTE[1]]),
  ];
  byId("resident-title").textContent = `RSS at ${elapsed(table.time)}: ${size(table.rss)}`;
  byId("resident").replaceChildren(
    ...shares.sort((a, b) => b[1] - a[1]).map(share),
    ...table.notes.map(([name, bytes]) => row([element("span", { className: "quiet" }, name), "", size(bytes), ""])),
  );
}
