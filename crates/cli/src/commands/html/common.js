// What every part of the page uses. Names from the recording only ever become text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const largestFirst = (items) => [...items].sort((a, b) => b.bytes - a.bytes);
const PALETTE = ["#4c7fd0", "#ee8f3b", "#4fa86b", "#d9605f", "#9674c8", "#48b1b8", "#d9b53c", "#d884b4", "#9c7658"];
const GREY = "#a9b1bc";

function element(name, properties = {}, ...children) {
  const made = Object.assign(document.createElement(name), properties);
  made.append(...children);
  return made;
}

function swatch(colour) {
  const made = element("span", { className: "swatch" });
  made.style.background = colour;
  return made;
}

function meter(part, whole, colour) {
  const filled = element("div");
  Object.assign(filled.style, { width: percent(part, whole), background: colour });
  return element("div", { className: "meter" }, filled);
}

function row(cells, kind = "td") {
  return element("tr", {}, ...cells.map((cell) => element(kind, {}, ...[cell].flat())));
}

// A row of buttons, of which one is pressed.
function choice(parent, labels, chosen, choose) {
  parent.replaceChildren(...labels.map((label, index) => {
    const press = () => {
      choice(parent, labels, index, choose);
      parent.children[index].focus();
      choose(index);
    };
    return element("button", { onclick: press, ariaPressed: String(index === chosen) }, label);
  }));
}

function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 6);
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : power < 3 ? 1 : 2)} ${units[power]}`;
}

function percent(part, whole) {
  return `${(100 * part / Math.max(whole, 1)).toFixed(1)}%`;
}

function elapsed(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(2))}s`;
  const whole = Math.floor(seconds);
  const parts = [[Math.floor(whole / 3600), "h"], [Math.floor(whole / 60) % 60, "m"], [whole % 60, "s"]];
  return parts.filter(([count]) => count > 0).map((part) => part.join("")).join("");
}

// The index of the time that is nearest to `wanted`; the later of two.
function nearest(times, wanted) {
  return times.reduce((best, time, index) => Math.abs(time - wanted) <= Math.abs(times[best] - wanted) ? index : best, 0);
}

function showTip(event, ...lines) {
  const tip = byId("tip");
  tip.replaceChildren(...lines.map((line) => element("div", {}, ...[line].flat())));
  tip.hidden = false;
  tip.style.left = "0";
  const beside = (at, length, room) => `${Math.max(0, at + 14 + length > room ? at - 14 - length : at + 14)}px`;
  tip.style.top = beside(event.clientY, tip.offsetHeight, innerHeight);
  tip.style.left = beside(event.clientX, tip.offsetWidth, innerWidth);
}

function hideTip() {
  byId("tip").hidden = true;
}
