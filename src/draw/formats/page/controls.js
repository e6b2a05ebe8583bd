// Pointers, keys and hints. The page shows hints itself, at once, and gives thin wires a wider reach.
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

function tell(event) {
  const text = event.target.closest?.("g")?.dataset.hint;
  hint.hidden = !text;
  if (!text) return;
  hint.textContent = text;
  hint.style.left = "0";
  hint.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - hint.offsetWidth - 4))}px`;
  hint.style.top = `${Math.min(event.clientY + 16, innerHeight - hint.offsetHeight - 4)}px`;
}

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
// A finger cannot hover, so a tap shows the hint.
stage.onclick = (event) => {
  const call = event.target.closest("[data-opens]");
  if (travelled < 5) call ? openCall(call) : tell(event);
};
stage.addEventListener("wheel", (event) => {
  event.preventDefault();
  const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  zoom(Math.exp(-pixels / 500), event.clientX, event.clientY - stage.offsetTop);
}, { passive: false });
stage.addEventListener("focusin", (event) => {
  if (!pointers.size) reveal(event.target.querySelector("text"));
});

function toggleLegend() {
  const isShown = !byId("legend").toggleAttribute("hidden");
  byId("explain").setAttribute("aria-expanded", isShown);
}

const keys = {
  "+": () => zoom(1.25),
  "=": () => zoom(1.25),
  "-": () => zoom(0.8),
  0: () => fit(),
  "/": () => search.focus(),
  "?": toggleLegend,
  Escape: () => back(trail.length - 2),
  ArrowLeft: () => pan(80, 0),
  ArrowRight: () => pan(-80, 0),
  ArrowUp: () => pan(0, 80),
  ArrowDown: () => pan(0, -80),
};
window.onkeydown = (event) => {
  if (event.key === "Enter" && event.target.dataset.opens) return openCall(event.target);
  if (event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
};
byId("zoom-in").onclick = keys["+"];
byId("zoom-out").onclick = keys["-"];
byId("fit").onclick = keys[0];
byId("explain").onclick = toggleLegend;

// The file may have been drawn again since the browser stored a trail.
history.replaceState(null, "");
show([ROOT]);
