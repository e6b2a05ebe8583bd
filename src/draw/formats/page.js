"use strict";
const byId = (id) => document.getElementById(id);
const [stage, canvas, search, hint] = ["stage", "canvas", "search", "hint"].map(byId);
const sheets = [...canvas.children];
const items = [...canvas.querySelectorAll("g")];

// Each step of the trail is the sheets that a call opened, and the view to come back to.
let trail = [];
let view = { x: 0, y: 0, scale: 1 };

// The page shows hints itself, at once, and gives thin wires a wider reach.
canvas.querySelectorAll("svg > title").forEach((title) => title.remove());
for (const item of items) {
  const title = item.querySelector("title");
  item.dataset.hint = title.textContent;
  item.setAttribute("aria-label", title.textContent);
  title.remove();
  if (item.classList.contains("wire")) {
    const reach = item.querySelector("path").cloneNode();
    reach.setAttribute("class", "reach");
    item.append(reach);
  }
}

function look(next) {
  view = next;
  canvas.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

function pan(x, y) {
  look({ ...view, x: view.x + x, y: view.y + y });
}

// Zooms about a point of the stage.
function zoom(factor, x = stage.clientWidth / 2, y = stage.clientHeight / 2) {
  const scale = Math.min(8, Math.max(Math.min(0.1, fittingScale()), view.scale * factor));
  const ratio = scale / view.scale;
  look({ x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale });
}

function fittingScale() {
  return Math.min(1.5, stage.clientWidth / canvas.offsetWidth, stage.clientHeight / canvas.offsetHeight);
}

// Shows everything, or the start if everything would be smaller than `least`.
function fit(least = 0) {
  const scale = Math.max(least, fittingScale());
  const centred = (room, size) => Math.max(0, (room - size * scale) / 2);
  const x = centred(stage.clientWidth, canvas.offsetWidth);
  look({ x, y: centred(stage.clientHeight, canvas.offsetHeight), scale });
}

function show() {
  const step = trail.at(-1);
  sheets.forEach((sheet, index) => {
    sheet.hidden = !step.sheets.includes(index);
    sheet.style.order = step.sheets.indexOf(index);
  });
  canvas.classList.toggle("several", step.sheets.length > 1);
  const crumbs = trail.map((step, depth) => {
    const crumb = document.createElement("button");
    crumb.textContent = step.sheets.map((index) => sheets[index].firstChild.textContent).join(" | ");
    crumb.onclick = () => back(depth);
    return crumb;
  });
  byId("trail").replaceChildren(...crumbs);
  hint.hidden = true;
  step.view ? look(step.view) : fit(0.8);
}

function enter(opened) {
  if (trail.length) trail.at(-1).view = view;
  trail.push({ sheets: opened });
  show();
}

function back(depth) {
  if (depth < 0 || depth >= trail.length - 1) return;
  trail.length = depth + 1;
  show();
}

function openCall(target) {
  const call = target.closest("[data-opens]");
  if (call) enter(call.dataset.opens.split(" ").map(Number));
}

// Search looks in every sheet; Enter goes from match to match.
let matches = [];
let current = -1;

function find() {
  const wanted = search.value.trim().toLowerCase();
  const has = (item) => `${item.dataset.hint}\n${item.textContent}`.toLowerCase().includes(wanted);
  matches.forEach((item) => item.classList.remove("match", "current"));
  matches = wanted ? items.filter(has) : [];
  matches.forEach((item) => item.classList.add("match"));
  current = -1;
  canvas.classList.toggle("searching", wanted !== "");
  byId("count").value = wanted ? `${matches.length} found` : "";
}

function visit(step) {
  if (!matches.length) return;
  matches[current]?.classList.remove("current");
  current = (Math.max(current, step < 0 ? 0 : -1) + step + matches.length) % matches.length;
  const item = matches[current];
  item.classList.add("current");
  byId("count").value = `${current + 1} of ${matches.length}`;
  const sheet = item.closest("figure");
  if (sheet.hidden) back(0);
  if (sheet.hidden) enter([sheets.indexOf(sheet)]);
  if (view.scale < 1) zoom(1 / view.scale);
  const [box, room] = [item.querySelector("text") ?? item, stage].map((element) => element.getBoundingClientRect());
  pan(room.x + room.width / 2 - box.x - box.width / 2, room.y + room.height / 2 - box.y - box.height / 2);
}

search.oninput = find;
search.onkeydown = (event) => {
  if (event.key === "Enter") visit(event.shiftKey ? -1 : 1);
  event.stopPropagation();
};

// One pointer drags and two pinch. A press that hardly moves is a click.
const pointers = new Map();
let travelled = 0;

stage.onpointerdown = (event) => {
  if (event.button !== 0) return;
  pointers.set(event.pointerId, event);
  travelled = 0;
};
window.onpointerup = window.onpointercancel = (event) => pointers.delete(event.pointerId);
window.onpointermove = (event) => {
  const last = pointers.get(event.pointerId);
  if (!last) return tell(event);
  pointers.set(event.pointerId, event);
  const [x, y] = [event.clientX - last.clientX, event.clientY - last.clientY];
  travelled += Math.hypot(x, y);
  hint.hidden = true;
  const other = [...pointers.values()].find((pointer) => pointer !== event);
  if (!other) return pan(x, y);
  const spread = (pointer) => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY) || 1;
  zoom(spread(event) / spread(last), other.clientX, other.clientY - stage.offsetTop);
};
stage.onclick = (event) => {
  if (travelled < 5) openCall(event.target);
};
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  zoom(Math.exp(-pixels / 500), event.clientX, event.clientY - stage.offsetTop);
}, { passive: false });

function tell(event) {
  const text = event.target.closest?.("g")?.dataset.hint;
  hint.hidden = !text;
  if (!text) return;
  hint.textContent = text;
  hint.style.left = "0";
  hint.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - hint.offsetWidth - 4))}px`;
  hint.style.top = `${Math.min(event.clientY + 16, innerHeight - hint.offsetHeight - 4)}px`;
}

const keys = {
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: () => fit(),
  "/": () => search.focus(),
  Escape: () => back(trail.length - 2),
  ArrowLeft: () => pan(80, 0),
  ArrowRight: () => pan(-80, 0),
  ArrowUp: () => pan(0, 80),
  ArrowDown: () => pan(0, -80),
};
window.onkeydown = (event) => {
  if (event.key === "Enter") return openCall(event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
};
byId("zoom-in").onclick = keys["+"];
byId("zoom-out").onclick = keys["-"];
byId("fit").onclick = keys[0];

enter([0]);
