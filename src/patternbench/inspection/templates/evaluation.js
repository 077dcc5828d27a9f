"use strict";
const UNKNOWN = -1;
const OTHER_CLASSES = -2;
const PAGE_SIZE = 40;
const MAX_HEADER_LENGTH = 28;
const MAX_CONFUSIONS = 10;

const getElement = (id) => document.getElementById(id);
const data = JSON.parse(getElement("data").textContent);
const samples = data.samples.map(([path, label, candidate, percentage, confidence, reason, images = {}]) => (
  { path, label, candidate, percentage, confidence, reason, ...images }
));
const matrixClasses = new Set([...data.matrixClasses, UNKNOWN]);
const rowClasses = [...data.matrixClasses, ...(data.matrixClasses.length < data.classes.length ? [OTHER_CLASSES] : [])];
const columnClasses = [...rowClasses, UNKNOWN];
const cellButtons = new Map();
// `selection` is "mistakes", "all", or the key of a cell.
const state = { selection: "mistakes", threshold: 0, totals: new Map(), unlisted: [] };

const getCellKey = (label, answer) => `${label},${answer}`;
const parseCellKey = (key) => key.split(",").map(Number);
const getMatrixClass = (index) => (matrixClasses.has(index) ? index : OTHER_CLASSES);
const getClassName = (index) => data.classes[index] ?? (index === UNKNOWN ? "(unknown)" : "(other classes)");
const getAnswer = (sample) => (sample.reason || sample.percentage < state.threshold ? UNKNOWN : sample.candidate);
const getTotal = (key) => state.totals.get(key) ?? 0;
const formatCell = (key) => parseCellKey(key).map(getClassName).join(" → ");
const formatCount = (count) => count.toLocaleString("en");
const formatPercentage = (count, total) => (total ? `${(100 * count / total).toFixed(1)}%` : "n/a");

function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function createHeader(index, scope) {
  const name = getClassName(index);
  const characters = [...name];
  // Long names often share a prefix, so the middle is elided.
  if (characters.length > MAX_HEADER_LENGTH) characters.splice(10, characters.length - MAX_HEADER_LENGTH + 1, "…");
  return createElement("th", { scope, title: name }, createElement("span", {}, characters.join("")));
}

function buildMatrix() {
  const keys = new Set(data.counts.flatMap(([label, answer]) => [getCellKey(label, answer), getCellKey(label, UNKNOWN)]));
  const createCell = (key) => {
    if (!keys.has(key)) return createElement("td", {});
    cellButtons.set(key, createElement("button", { tabIndex: cellButtons.size ? -1 : 0, onclick: () => selectCell(key) }));
    return createElement("td", {}, cellButtons.get(key));
  };
  const headers = columnClasses.map((answer) => createHeader(answer, "col"));
  const rows = rowClasses.map((label) => createElement(
    "tr", {}, createHeader(label, "row"), ...columnClasses.map((answer) => createCell(getCellKey(label, answer))),
  ));
  getElement("matrix").classList.toggle("small-matrix", rowClasses.length <= 10);
  getElement("matrix").append(
    createElement("thead", {}, createElement("tr", {}, createElement("th", {}), ...headers)),
    createElement("tbody", {}, ...rows),
  );
}

// Left and right go through the non-empty cells in reading order. Up and down go to the nearest in the adjacent row.
function moveFocus(event) {
  const buttons = [...cellButtons.values()];
  const getRow = (button) => button.closest("tr").rowIndex;
  const getDistance = (button) => Math.abs(button.parentNode.cellIndex - event.target.parentNode.cellIndex);
  const findInRow = (button) => button && buttons.filter((other) => getRow(other) === getRow(button))
    .sort((first, second) => getDistance(first) - getDistance(second))[0];
  const findTarget = {
    ArrowLeft: () => buttons[buttons.indexOf(event.target) - 1],
    ArrowRight: () => buttons[buttons.indexOf(event.target) + 1],
    ArrowUp: () => findInRow(buttons.findLast((button) => getRow(button) < getRow(event.target))),
    ArrowDown: () => findInRow(buttons.find((button) => getRow(button) > getRow(event.target))),
    Home: () => buttons[0],
    End: () => buttons.at(-1),
  }[event.key];
  if (!findTarget) return;
  event.preventDefault();
  findTarget()?.focus();
}

function applyThreshold() {
  state.threshold = getElement("threshold").valueAsNumber;
  state.totals = new Map();
  for (const [label, predicted, isCorrect, percentage, count] of data.counts) {
    const answer = percentage < state.threshold ? UNKNOWN : predicted;
    const outcomes = answer === UNKNOWN ? ["mistakes", "unknown"] : isCorrect ? ["correct"] : ["mistakes", "wrong"];
    for (const key of ["all", `row ${label}`, getCellKey(label, answer), ...outcomes]) {
      state.totals.set(key, getTotal(key) + count);
    }
  }
  const [all, correct, wrong, unknown] = ["all", "correct", "wrong", "unknown"].map(getTotal);
  getElement("threshold-value").textContent = `${state.threshold}%`;
  getElement("totals").textContent = `${formatCount(correct)} correct, ${formatCount(wrong)} wrong, `
    + `${formatCount(unknown)} unknown. ${formatPercentage(all - unknown, all)} are answered, `
    + `with an accuracy of ${formatPercentage(correct, all - unknown)}.`;
  renderMatrix();
  renderSelection();
}

function renderMatrix() {
  const confusions = [];
  for (const [key, button] of cellButtons) {
    const [label, answer] = parseCellKey(key);
    const count = getTotal(key);
    const opacity = count && 0.12 + 0.88 * Math.sqrt(count / getTotal(`row ${label}`));
    const colour = answer === UNKNOWN ? "90 90 90" : answer === label ? "0 100 160" : "190 25 25";
    button.textContent = count || "";
    button.title = button.ariaLabel = `${formatCell(key)}: ${formatCount(count)}`;
    button.style.background = `rgb(${colour} / ${opacity})`;
    button.style.color = opacity > 0.7 ? "white" : "black";
    if (count && answer !== label) confusions.push(key);
  }
  confusions.sort((first, second) => getTotal(second) - getTotal(first));
  getElement("confusions").replaceChildren(...confusions.slice(0, MAX_CONFUSIONS).map((key) => createElement(
    "li", {}, createElement("button", { onclick: () => selectCell(key) }, cellButtons.get(key).title),
  )));
}

function setSelection(selection) {
  state.selection = selection;
  getElement("search").value = "";
  renderSelection();
}

function selectCell(key) {
  setSelection(key);
  getElement("selection").scrollIntoView({ block: "nearest" });
}

function isSelected(sample) {
  if (state.selection === "all") return true;
  if (state.selection === "mistakes") return getAnswer(sample) !== sample.label;
  return state.selection === getCellKey(getMatrixClass(sample.label), getMatrixClass(getAnswer(sample)));
}

function renderSelection() {
  const query = getElement("search").value.toLowerCase();
  const selected = samples.filter(isSelected);
  const matches = selected.filter((sample) => [sample.path, getClassName(sample.label), getClassName(getAnswer(sample))]
    .some((text) => text.toLowerCase().includes(query)));
  const total = getTotal(state.selection);
  const heading = { mistakes: "Mistakes, most confident first", all: "All samples" }[state.selection];
  getElement("selection").textContent = `${heading ?? formatCell(state.selection)}: `
    + `${query ? `${formatCount(matches.length)} of ` : ""}${formatCount(total)}`;
  getElement("coverage").textContent = describeCoverage(selected, total);
  for (const [key, button] of cellButtons) button.ariaPressed = key === state.selection;
  // In a cell, the samples with an image come first.
  state.unlisted = heading ? matches : matches.toSorted((first, second) => !first.thumbnail - !second.thumbnail);
  getElement("cards").replaceChildren();
  appendCards();
}

function describeCoverage(selected, total) {
  const parts = [["thumbnail", "images"], ["map", "occlusion maps"], ["neighbours", "nearest training images"]]
    .filter(([key]) => samples.some((sample) => sample[key]))
    .map(([key, name]) => [name, selected.filter((sample) => sample[key]).length]);
  const incomplete = [["names", selected.length], ...parts].filter(([, count]) => count < total)
    .map(([name, count]) => `${name} for ${formatCount(count)}`);
  if (!incomplete.length) return "";
  return `To limit its size and computation, this page has ${incomplete.join(", ")} of these ${formatCount(total)}. `
    + (selected.length < total ? "--format csv lists all." : "");
}

function appendCards() {
  const cards = state.unlisted.splice(0, PAGE_SIZE).map(createCard);
  getElement("cards").append(...cards);
  getElement("show-more").hidden = !state.unlisted.length;
  return cards;
}

function createTile(thumbnail, caption) {
  const content = thumbnail.url
    ? createElement("img", { src: thumbnail.url, alt: caption })
    : createElement("p", { className: "note" }, thumbnail.values ?? "Image omitted");
  return createElement("figure", {}, content, createElement("figcaption", {}, caption));
}

function createCard(sample) {
  const answer = getAnswer(sample);
  const candidate = `${getClassName(sample.candidate)} (${sample.confidence.toFixed(1)}%)`;
  const reason = sample.reason || "below the minimum confidence";
  const answerText = answer !== UNKNOWN ? candidate : `unknown: ${reason}${sample.confidence ? `. Best class: ${candidate}` : ""}`;
  const tiles = [
    sample.thumbnail && createTile(sample.thumbnail, "Input"),
    sample.map && createTile(sample.map, `Occlusion map: red areas support ${getClassName(sample.candidate)}`),
    ...(sample.neighbours ?? []).map(([path, name, thumbnail]) => createTile(thumbnail, `Nearest in training: ${name}\n${path}`)),
  ];
  return createElement(
    "article", { className: "card", tabIndex: -1 },
    createElement("h3", {}, sample.path),
    createElement(
      "p", {}, "Label: ", createElement("b", {}, getClassName(sample.label)),
      ". Answer: ", createElement("b", { className: answer === sample.label ? "" : "wrong" }, answerText),
    ),
    createElement("div", { className: "tiles" }, ...tiles.filter(Boolean)),
  );
}

buildMatrix();
applyThreshold();
getElement("threshold").oninput = applyThreshold;
getElement("search").oninput = renderSelection;
getElement("show-mistakes").onclick = () => setSelection("mistakes");
getElement("show-all").onclick = () => setSelection("all");
getElement("show-more").onclick = () => appendCards()[0].focus();
getElement("matrix").onkeydown = moveFocus;
// The matrix is one tab stop: its last focused cell.
getElement("matrix").addEventListener("focusin", (event) => {
  for (const button of cellButtons.values()) button.tabIndex = button === event.target ? 0 : -1;
});
