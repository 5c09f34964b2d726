"use strict";
// Every text reaches the page through textContent, so none of it is ever read as markup.

const PAGE_SIZE = 20;
const TONES = { right: "good", wrong: "bad", unparsed: "warn", truncated: "warn", refused: "warn", filtered: "warn" };
const byId = (id) => document.getElementById(id);
const formatCount = (count) => count.toLocaleString("en");
const {
  labels, context: [{ summaries, imported }], texts, rows, twins, featured, selections, thumbnails,
} = JSON.parse(byId("data").textContent);
const items = rows.map(([task, id, prompt, truth, images, facets, tags, replies, points], row) => (
  { task, id, prompt, truth, images, facets, tags, replies, points, row }
));
const FILTER_IDS = ["task", "outcome", "search"];
const DEFAULT_STATE = { task: "", outcome: "", search: "", selection: null, page: 0 };
let state = DEFAULT_STATE; // also in `history.state`, which a browser restores on reload and on Back
let lowercaseTexts = null; // the texts in lower case, made at the first search
let zoomViews = []; // the images of one card, each as { item, imageIndex }
let zoomIndex = 0;

function createElement(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function renderImage({ images, points }, imageIndex) {
  const image = new Image();
  image.src = `data:image/jpeg;base64,${thumbnails[images[imageIndex]]}`;
  image.alt = `Picture ${imageIndex + 1}`;
  return imageIndex === 0 && hasOverlay({ images, points }) ? [image, renderOverlay(points)] : [image];
}

function hasOverlay({ images, points }) {
  return Boolean(points) && images[0] >= 0 && (images.length === 1 || Boolean(points.boxes));
}

function renderOverlayLegend(item) {
  if (!hasOverlay(item)) return [];
  const legend = item.points.boxes ? "White: truth. Red or green: reply." : "Dashed ring: truth. Small dot: reply.";
  return [createElement("p", "label", legend)];
}

// Drawn over the image of a point question: a dashed ring or the boxes of the target, and each reply's dot or box.
function renderOverlay({ size: [width, height], tolerance, truth, boxes, replies }) {
  const shape = (tag, attributes) => {
    const node = document.createElementNS(document.querySelector("svg").namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const ellipse = ([x, y], rx, ry, name) => shape("ellipse", { cx: x * width, cy: y * height, rx, ry, class: name });
  const outline = ([x0, y0, x1, y1]) => `M${x0 * width} ${y0 * height}H${x1 * width}V${y1 * height}H${x0 * width}Z`;
  const path = (members, name) => shape("path", { d: members.map(outline).join(""), class: name });
  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}` });
  svg.append(
    boxes ? path(boxes, boxes.length > 1 ? "mask" : "") : ellipse(truth, tolerance * width, tolerance * height, ""),
    ...replies.map(([values, outcome]) => (
      values.length === 4 ? path([values], outcome) : ellipse(values, width / 60, width / 60, outcome)
    )),
  );
  return svg;
}

function renderImages(item, members) {
  const { images } = item;
  if (images.every((thumbnailIndex) => thumbnailIndex < 0)) {
    const reason = images.length || imported ? "No thumbnail was kept for this item." : "No picture was sent.";
    return createElement("div", "pictures absent", reason);
  }
  const nodes = images.map((thumbnailIndex, imageIndex) => {
    if (thumbnailIndex < 0) return createElement("div", "absent", "No thumbnail was kept.");
    const button = createElement("button", "thumbnail", ...renderImage(item, imageIndex));
    button.onclick = () => openZoom(members, item, imageIndex);
    return button;
  });
  const className = images.length > 1 ? "pictures several" : "pictures";
  return createElement("div", className, ...nodes, ...renderOverlayLegend(item));
}

function renderReply([reply, parsed, outcome], index) {
  const status = texts[outcome];
  const parsedNodes = texts[parsed] ? ["read as ", createElement("b", "", texts[parsed]), " "] : [];
  return [
    createElement("dt", "", labels[index]),
    createElement("dd", "",
      texts[reply] ? createElement("pre", "reply", texts[reply]) : createElement("p", "note", "The reply is empty."),
      createElement("p", "reading", ...parsedNodes, createElement("span", `badge ${TONES[status]}`, status))),
  ];
}

function renderAnswers(item) {
  return createElement("dl", "answers",
    ...item.replies.flatMap(renderReply),
    createElement("dt", "", "Truth"),
    createElement("dd", "truth", texts[item.truth]));
}

function renderQuestion({ task, prompt }) {
  const summary = Object.hasOwn(summaries, texts[task]) ? ` · ${summaries[texts[task]]}` : "";
  return [
    createElement("p", "label", createElement("b", "", texts[task]), summary),
    createElement("p", "prompt", texts[prompt]),
  ];
}

function renderFacets(facets, ...ids) {
  const labels = [...facets.map((facet) => texts[facet]), ...ids.map((id) => `id: ${id}`)];
  return createElement("p", "facets", ...labels.map((label) => createElement("span", "", label)));
}

function renderCard(item) {
  const twin = items[twins[item.row]];
  if (!twin) {
    return createElement("article", "card item",
      renderImages(item, [item]),
      createElement("div", "", ...renderQuestion(item), renderAnswers(item), renderFacets(item.facets, item.id)));
  }
  const members = [item, twin];
  const sharedFacets = item.facets.filter((facet) => twin.facets.includes(facet));
  const renderMember = (member) => createElement("div", "member",
    createElement("p", "label", member === item ? "This item" : "Its twin"),
    renderImages(member, members),
    ...(member.prompt === item.prompt ? [] : [createElement("p", "prompt", texts[member.prompt])]),
    renderAnswers(member),
    renderFacets(member.facets.filter((facet) => !sharedFacets.includes(facet)), member.id));
  return createElement("article", "card item twins",
    createElement("div", "question", ...renderQuestion(item), renderFacets(sharedFacets)),
    ...members.map(renderMember));
}

function openZoom(members, item, imageIndex) {
  zoomViews = members
    .flatMap((member) => member.images.map((_, index) => ({ item: member, imageIndex: index })))
    .filter((view) => view.item.images[view.imageIndex] >= 0);
  showZoomView(zoomViews.findIndex((view) => view.item === item && view.imageIndex === imageIndex));
  byId("zoom").showModal();
  byId("zoom-close").focus();
}

function showZoomView(index) {
  zoomIndex = (index + zoomViews.length) % zoomViews.length;
  const { item, imageIndex } = zoomViews[zoomIndex];
  byId("zoom-position").textContent = `${zoomIndex + 1} of ${zoomViews.length} · ${item.id}`;
  for (const id of ["zoom-previous", "zoom-next"]) byId(id).hidden = zoomViews.length < 2;
  byId("zoom-content").replaceChildren(
    createElement("div", "thumbnail", ...renderImage(item, imageIndex)),
    ...renderOverlayLegend(item),
    createElement("p", "prompt", texts[item.prompt]),
    renderAnswers(item),
  );
}

function buildSearchPredicate(query) {
  lowercaseTexts ??= texts.map((text) => text.toLowerCase());
  const isMatch = lowercaseTexts.map((text) => text.includes(query));
  return (item) => item.id.toLowerCase().includes(query)
    || [item.task, item.prompt, item.truth, ...item.facets].some((text) => isMatch[text])
    || item.replies.some(([reply, parsed]) => isMatch[reply] || isMatch[parsed]);
}

// Each option shows how many items it would leave, given the other filters.
function updateOptionCounts(id, candidates, listTexts) {
  const counts = new Map();
  for (const index of candidates.flatMap(listTexts)) counts.set(texts[index], (counts.get(texts[index]) ?? 0) + 1);
  for (const option of [...byId(id).options].slice(1)) {
    option.dataset.label ??= option.textContent;
    option.textContent = `${option.dataset.label} (${formatCount(counts.get(option.value) ?? 0)})`;
  }
}

function filterItems() {
  const query = state.search.trim().toLowerCase();
  const selectedRows = selections[state.selection] && new Set(selections[state.selection]);
  let candidates = selectedRows ? items.filter((item) => selectedRows.has(item.row)) : items;
  if (query) candidates = candidates.filter(buildSearchPredicate(query));
  const hasTask = (item) => !state.task || texts[item.task] === state.task;
  const hasOutcome = (item) => !state.outcome || item.tags.some((tag) => texts[tag] === state.outcome);
  updateOptionCounts("task", candidates.filter(hasOutcome), (item) => [item.task]);
  updateOptionCounts("outcome", candidates.filter(hasTask), (item) => item.tags);
  return candidates.filter((item) => hasTask(item) && hasOutcome(item));
}

function renderItems() {
  for (const id of FILTER_IDS) {
    if (byId(id).value !== state[id]) byId(id).value = state[id];
    state[id] = byId(id).value; // a rewritten page may no longer have the stored option
  }
  const matches = filterItems();
  const matchingRows = new Set(matches.map((item) => item.row));
  const cards = matches.filter(({ row }) => !(twins[row] < row && matchingRows.has(twins[row]))); // one per twin
  const pageCount = Math.ceil(cards.length / PAGE_SIZE);
  const page = state.page = Math.max(0, Math.min(state.page, pageCount - 1));
  const selectionName = document.querySelector(`[data-selection="${state.selection}"]`)?.dataset.name;
  byId("selection").hidden = !selectionName;
  byId("selection").textContent = selectionName ?? "";
  byId("list").replaceChildren(...cards.slice(page * PAGE_SIZE, (page + 1) * PAGE_SIZE).map(renderCard));
  byId("count").textContent = `${formatCount(matches.length)} of ${formatCount(items.length)} items`;
  byId("pager").hidden = pageCount < 2;
  byId("page").textContent = `Page ${page + 1} of ${pageCount}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = page >= pageCount - 1;
}

function updateState(changes, { scroll = false, replace = false } = {}) {
  state = { ...state, page: 0, ...changes };
  history[replace ? "replaceState" : "pushState"](state, "");
  renderItems();
  if (scroll) byId("items").scrollIntoView();
}

// A link to a section makes a history entry without a state, which keeps the current filters.
function restoreState() {
  byId("zoom").close();
  updateState({ ...state, ...history.state }, { replace: true });
}

for (const button of document.querySelectorAll("[data-selection]")) {
  button.onclick = () => updateState({ ...DEFAULT_STATE, selection: button.dataset.selection }, { scroll: true });
}
byId("selection").onclick = () => updateState({ selection: null });
byId("filters").oninput = ({ target: { id, value } }) => {
  updateState({ [id]: value }, { replace: id === "search" && state.search !== "" }); // one entry for a whole query
};
byId("previous").onclick = () => updateState({ page: state.page - 1 }, { scroll: true });
byId("next").onclick = () => updateState({ page: state.page + 1 }, { scroll: true });
byId("zoom-previous").onclick = () => showZoomView(zoomIndex - 1);
byId("zoom-next").onclick = () => showZoomView(zoomIndex + 1);
byId("zoom").onkeydown = ({ key }) => {
  if (key === "ArrowLeft" || key === "ArrowRight") showZoomView(zoomIndex + (key === "ArrowLeft" ? -1 : 1));
};
byId("zoom").onclick = ({ target }) => {
  if (target.id === "zoom" || target.id === "zoom-close") byId("zoom").close(); // the backdrop's target is the dialog
};
byId("featured")?.append(...featured.map((row) => renderCard(items[row])));
addEventListener("popstate", restoreState);
restoreState();
