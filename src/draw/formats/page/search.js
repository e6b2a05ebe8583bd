// Search looks in every sheet, and at the full name that a param or a call has on each way to its sheet.
const search = byId("search");
// Calls within calls multiply. Past this many, only the first way to each sheet is followed.
const MOST_WAYS = 50000;

// For each sheet, the ways to it, shortest first: the last call, its full scope, and the way to that call.
function findWays() {
  const ways = sheets.map(() => new Map());
  const callsOn = (sheet) => [...sheet.querySelectorAll("[data-opens]")];
  const calls = sheets.map((sheet) => callsOn(sheet).map((call) => [call, openedBy(call), namesOf(call)]));
  const queue = [{ sheet: 0, scope: "" }];
  ways[0].set("", queue[0]);
  for (const before of queue) {
    const isFull = queue.length >= MOST_WAYS;
    if (isFull && ways[before.sheet].values().next().value !== before) continue;
    for (const [call, opened, names] of calls[before.sheet]) {
      for (const scope of names.map((name) => scoped(before.scope, name))) {
        for (const sheet of opened.filter((sheet) => (isFull ? !ways[sheet].size : !ways[sheet].has(scope)))) {
          queue.push({ sheet, scope, call, before });
          ways[sheet].set(scope, queue.at(-1));
        }
      }
    }
  }
  return ways.map((each) => [...each.values()]);
}

const stepsOf = (way) => (way.before ? [...stepsOf(way.before), way] : []);

let ways = null;
let hits = [];
let current = -1;

// `isEverywhere` is for a hit in an item's own text, which every call of its sheet holds.
function hitAt(item, wanted) {
  const has = (text) => text.toLowerCase().includes(wanted);
  const [own, names] = [ways[sheetOf(item)], namesOf(item)];
  if (has(`${item.dataset.hint}\n${item.textContent}`)) return { item, way: own[0], isEverywhere: true };
  const way = names.length && own.find((way) => names.some((name) => has(scoped(way.scope, name))));
  return way && { item, way };
}

function callsThatHoldHits() {
  const calls = new Set(hits.flatMap((hit) => stepsOf(hit.way).map((step) => step.call)));
  const holding = new Set(hits.filter((hit) => hit.isEverywhere).map((hit) => hit.way.sheet));
  for (const sheet of holding) {
    for (const call of canvas.querySelectorAll(`[data-opens~="${sheet}"]`)) {
      calls.add(call);
      holding.add(sheetOf(call));
    }
  }
  return calls;
}

function find() {
  const wanted = search.value.trim().toLowerCase();
  ways ??= findWays();
  canvas.querySelectorAll(".match, .holds").forEach((item) => item.classList.remove("match", "current", "holds"));
  hits = wanted ? items.map((item) => hitAt(item, wanted)).filter((hit) => hit?.way) : [];
  hits.forEach((hit) => hit.item.classList.add("match"));
  callsThatHoldHits().forEach((call) => call.classList.add("holds"));
  current = -1;
  canvas.classList.toggle("searching", wanted !== "");
  byId("count").value = wanted ? `${hits.length} found` : "";
}

function visit(step) {
  if (!hits.length) return;
  hits[current]?.item.classList.remove("current");
  current = (Math.max(current, step < 0 ? 0 : -1) + step + hits.length) % hits.length;
  const { item, way, isEverywhere } = hits[current];
  item.classList.add("current");
  byId("count").value = `${current + 1} of ${hits.length}`;
  if (!isEverywhere || item.closest("figure").hidden) {
    go([ROOT, ...stepsOf(way).map(({ call, scope }) => ({ sheets: openedBy(call), scope }))]);
  }
  if (view.scale < 1) zoom(1 / view.scale);
  centre(item.querySelector("text") ?? item);
}

search.oninput = find;
search.onkeydown = (event) => {
  if (event.key === "Enter") visit(event.shiftKey ? -1 : 1);
  if (event.key === "Escape") {
    search.value = "";
    search.blur();
    find();
  }
  event.stopPropagation();
};
