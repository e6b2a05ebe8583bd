// The part of the canvas that the stage shows.
const byId = (id) => document.getElementById(id);
const [stage, canvas, hint] = ["stage", "canvas", "hint"].map(byId);
const LEGIBLE = 0.8;

// A view that was fitted keeps its `least` scale, to be fitted again when the window changes.
let view = { x: 0, y: 0, scale: 1 };

function look(next) {
  view = next;
  canvas.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

function pan(x, y) {
  look({ x: view.x + x, y: view.y + y, scale: view.scale });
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

// Shows everything. If that would be smaller than `least`, shows the fault, or else the first input.
function fit(least = 0) {
  const scale = Math.max(least, fittingScale());
  const centred = (room, size) => Math.max(0, (room - size * scale) / 2);
  const x = centred(stage.clientWidth, canvas.offsetWidth);
  look({ x, y: centred(stage.clientHeight, canvas.offsetHeight), scale });
  const shown = (selector) => canvas.querySelector(`figure:not([hidden]) ${selector}`);
  const start = shown("rect.fault") ?? shown(".message") ?? shown(".boundary");
  if (start) reveal(start);
  view.least = least;
}

// How far the view has to move for an element to be in its middle, and whether it is in sight on each axis.
function bearings(element) {
  const [box, room] = [element, stage].map((each) => each.getBoundingClientRect());
  return {
    x: room.x + room.width / 2 - box.x - box.width / 2,
    y: room.y + room.height / 2 - box.y - box.height / 2,
    fitsX: box.left >= room.left && box.right <= room.right,
    fitsY: box.top >= room.top && box.bottom <= room.bottom,
  };
}

function centre(element) {
  const { x, y } = bearings(element);
  pan(x, y);
}

function reveal(element) {
  const { x, y, fitsX, fitsY } = bearings(element);
  if (!fitsX || !fitsY) pan(fitsX ? 0 : x, fitsY ? 0 : y);
}

let room = [stage.clientWidth, stage.clientHeight];
new ResizeObserver(() => {
  const [width, height] = room;
  room = [stage.clientWidth, stage.clientHeight];
  view.least === undefined ? pan((room[0] - width) / 2, (room[1] - height) / 2) : fit(view.least);
}).observe(stage);
