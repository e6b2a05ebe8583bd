// The sheets, one for the diagram and one for each definition, and the trail of calls that leads to the one shown.
const sheets = [...canvas.children];
const items = [...canvas.querySelectorAll("g")];

const openedBy = (call) => call.dataset.opens.split(" ").map(Number);
const sheetOf = (item) => sheets.indexOf(item.closest("figure"));
// A param's names, or a call's scopes, within its sheet.
const namesOf = (item) => JSON.parse(item.dataset.names ?? "[]");
const scoped = (scope, name) => (scope && name ? `${scope}.${name}` : scope + name);

// Each step is the sheets that a call opened, their scope, and the view to come back to.
const ROOT = { sheets: [0], scope: "" };
let trail = [];

function show(next) {
  if (trail.length) trail.at(-1).view = view;
  // Steps that stay keep their views.
  const name = (step) => step && `${step.sheets} ${step.scope}`;
  trail = next.map((step, depth) => (name(step) === name(trail[depth]) ? trail[depth] : { ...step }));
  const step = trail.at(-1);
  sheets.forEach((sheet, index) => {
    sheet.hidden = !step.sheets.includes(index);
    sheet.style.order = step.sheets.indexOf(index);
  });
  canvas.classList.toggle("several", step.sheets.length > 1);
  byId("trail").replaceChildren(...trail.map(crumb));
  hint.hidden = true;
  step.view && step.view.least === undefined ? look(step.view) : fit(step.view?.least ?? LEGIBLE);
}

function crumb(step, depth) {
  const button = document.createElement("button");
  button.textContent = step.sheets.map((index) => sheets[index].firstChild.textContent).join(" | ");
  if (step.scope) button.dataset.scope = step.scope;
  button.onclick = () => back(depth);
  return button;
}

// Shows a trail, as a place that the browser's Back and Forward know.
function go(next) {
  const place = (steps) => JSON.stringify(steps.map((step) => ({ sheets: step.sheets, scope: step.scope })));
  if (place(next) === place(trail)) return;
  history.pushState(JSON.parse(place(next)), "");
  show(next);
}

function back(depth) {
  if (depth >= 0) go(trail.slice(0, depth + 1));
}

// A stack opens at its first call.
function openCall(call) {
  go([...trail, { sheets: openedBy(call), scope: scoped(trail.at(-1).scope, namesOf(call)[0]) }]);
}

window.onpopstate = (event) => show(event.state ?? [ROOT]);
