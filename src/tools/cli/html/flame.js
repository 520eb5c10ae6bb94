// The heap profile as a flame graph: tags at the top, and under each its callers and then callees.

const FRAME_HEIGHT = 20;
const flame = { profile: 0, figure: 0, root: null, zoom: null };

// Frames of the standard library and of the runtime, which most stacks begin and end with.
const isLibrary = (name) => /^<?&?(mut |dyn )?(std|core|alloc|hashbrown|nmt)::|^<[^:]* as (std|core|alloc)::|^(__rust|__libc_|_start$|main$|start_thread$|_*clone3?$)/.test(name);

// The callees of a hidden frame become its caller's, merged by name.
function growTree() {
  const { names, calls } = data.profiles[flame.profile];
  const showsLibrary = byId("library").firstChild.checked;
  const nodes = [];
  for (const [parent, nameIndex, ...bytes] of calls) {
    const [caller, name] = [nodes[parent], names[nameIndex]];
    if (caller && parent > 0 && !showsLibrary && isLibrary(name)) {
      nodes.push(caller);
      continue;
    }
    const node = caller?.callees.get(name) ?? { name, caller, depth: caller ? caller.depth + 1 : 0, bytes: 0, callees: new Map() };
    node.bytes += bytes[flame.figure];
    caller?.callees.set(name, node);
    nodes.push(node);
  }
  flame.root = flame.zoom = nodes[0];
  drawFlame();
}

function frameColour(node, wanted) {
  if (wanted && node.name.toLowerCase().includes(wanted)) return "#e58be0";
  if (node.depth < 2) return "#b4cdf2";
  const hash = [...node.name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0);
  return `hsl(${14 + hash % 36} 88% ${70 + hash % 9}%)`;
}

function drawFlame() {
  const graph = byId("flame");
  const wanted = byId("search").value.toLowerCase();
  const frames = document.createDocumentFragment();
  let depth = 0;
  const draw = (node, left, width) => {
    const frame = element("div", {
      onclick: () => { flame.zoom = node; hideTip(); drawFlame(); },
      onmousemove: (event) => showTip(event, element("b", {}, node.name), `${size(node.bytes)}, ${percent(node.bytes, flame.root.bytes)}`),
    }, node.depth === 1 ? `tag ${node.name}` : node.name);
    Object.assign(frame.style, { left: `${100 * left}%`, width: `${100 * width}%`, top: `${node.depth * FRAME_HEIGHT}px`, background: frameColour(node, wanted) });
    frames.append(frame);
    depth = Math.max(depth, node.depth + 1);
  };
  for (let node = flame.zoom?.caller; node; node = node.caller) draw(node, 0, 1);
  const waiting = flame.zoom?.bytes > 0 ? [[flame.zoom, 0]] : [];
  while (waiting.length > 0) {
    let [node, left] = waiting.pop();
    draw(node, left, node.bytes / flame.zoom.bytes);
    for (const callee of [...node.callees.values()].sort((a, b) => b.bytes - a.bytes)) {
      if (callee.bytes / flame.zoom.bytes > 0.001) waiting.push([callee, left]);
      left += callee.bytes / flame.zoom.bytes;
    }
  }
  graph.replaceChildren(frames);
  graph.style.height = `${depth * FRAME_HEIGHT}px`;
  byId("flame-title").textContent = `Heap profile at ${elapsed(data.profiles[flame.profile].time)}`;
  byId("flame-note").textContent = !flame.root ? "This profile is damaged, or too large to draw. Try nmt pprof."
    : flame.root.bytes > 0 ? `${size(flame.root.bytes)}, estimated from samples: ${data.profiles[flame.profile].distance}. Click a frame to zoom.` : "No sampled memory.";
}

function startFlame() {
  if (data.profiles.length === 0) {
    byId("search").hidden = byId("library").hidden = true;
    byId("flame-note").textContent = "This recording holds none. Build the program with nmt's profile feature, and run it with NMT_PROFILE=on.";
    return;
  }
  const set = (key) => (index) => { flame[key] = index; growTree(); };
  flame.profile = data.state === "stopped" ? 0 : data.profiles.length - 1;
  if (data.profiles.length > 1) choice(byId("flame-time"), ["highest RSS", "end"], flame.profile, set("profile"));
  choice(byId("flame-figure"), ["in use", "ever allocated"], 0, set("figure"));
  byId("library").onchange = growTree;
  byId("search").oninput = drawFlame;
  byId("flame").onmouseleave = hideTip;
  growTree();
}
