// The server of `causal-sweeps ui` adds this script to MLflow's page, ahead of MLflow's own. `settings` comes from
// app.py. Each part does nothing if it does not find what it expects, and the browser tests cover each.

const VIEW_KEY = "viewStateShareKey";
// MLflow ignores the saved view of an address that has any of these, and adds them all to every address itself.
const SEARCH_KEYS = [
  "searchFilter", "orderByKey", "orderByAsc", "startTime", "lifecycleFilter", "datasetsFilter", "modelVersionFilter",
];
const RUN_OVERVIEW = /^#\/experiments\/\d+\/runs\/\w+(\?|$)/;
const SVG = "http://www.w3.org/2000/svg";
const LABEL_INDENT = 6;

// A new browser would start in the GenAI mode, in which a run's breadcrumb leads to traces and not to runs. It would
// also give a quarter of the window to an assistant.
localStorage["mlflow.workflowType_v1"] ??= '"machine_learning"';
localStorage["mlflow.assistant.fab.autoOpenedOnFirstLoad_v1"] ??= "true";

// This is the table of runs that the page shows, if it shows one.
let shownTable = null;
// This is a search that waits until its table's view has been applied.
let waitingSearch = null;
const expandedDescriptions = new WeakSet();

// Return the experiment and the query of the address of a table of runs, or null for any other address.
function parseTable(hash) {
  const match = /^#\/experiments\/(\d+)(?:\/runs)?(?:\?(.*))?$/.exec(hash);
  return match && { experiment: match[1], query: new URLSearchParams(match[2]) };
}

function formatTable({ experiment, query }) {
  return `#/experiments/${experiment}/runs?${query}`;
}

// Take the search out of an address that also names a view, before MLflow reads it. `restoreSearch` puts it back.
function setSearchAside() {
  const table = parseTable(location.hash);
  if (!table?.query.has(VIEW_KEY)) return;
  const isShown = shownTable?.experiment === table.experiment;
  if (isShown && shownTable.query.get(VIEW_KEY) === table.query.get(VIEW_KEY)) return;
  const search = [...table.query].filter(([key]) => SEARCH_KEYS.includes(key));
  if (search.length === 0) return;
  for (const key of SEARCH_KEYS) table.query.delete(key);
  history.replaceState(history.state, "", formatTable(table));
  waitingSearch = { experiment: table.experiment, search };
}

function restoreSearch() {
  if (!waitingSearch || shownTable?.experiment !== waitingSearch.experiment) return;
  if (!shownTable.query.has("orderByKey")) return;
  for (const [key, value] of waitingSearch.search) shownTable.query.set(key, value);
  waitingSearch = null;
  location.replace(formatTable(shownTable));
}

// MLflow shows the answer that comes last, so the view's own search must not be answered after the restored one.
function answerSearchesInOrder() {
  const send = window.fetch;
  let lastSearch = Promise.resolve();
  window.fetch = (resource, options) => {
    if (!String(resource).endsWith("/runs/search")) return send(resource, options);
    const answer = lastSearch.then(() => send(resource, options));
    lastSearch = answer.then((response) => response.clone().blob()).catch(() => {});
    return answer;
  };
}

function rememberTable() {
  shownTable = parseTable(location.hash);
  if (shownTable?.query.has("orderByKey")) {
    sessionStorage[`causal-sweeps.table.${shownTable.experiment}`] = location.hash;
  }
}

// Make a plain link to an experiment, such as a breadcrumb, lead to its table as it was left, or else to its ranking.
async function followLinkToTable(event) {
  const link = event.target.closest?.("a[href]");
  const table = link && parseTable(link.getAttribute("href"));
  const opensElsewhere = link?.target || event.ctrlKey || event.metaKey || event.shiftKey;
  if (!table || opensElsewhere || table.query.has(VIEW_KEY)) return;
  event.preventDefault();
  event.stopPropagation();
  const remembered = sessionStorage[`causal-sweeps.table.${table.experiment}`];
  location.hash = remembered ?? ((await hasRanking(table.experiment)) ? formatRanking(table) : link.hash);
}

async function hasRanking(experiment) {
  try {
    const response = await fetch(`ajax-api/2.0/mlflow/experiments/get?experiment_id=${experiment}`);
    const { tags } = (await response.json()).experiment;
    return tags.some((tag) => tag.key === settings.rankingTag);
  } catch {
    return false;
  }
}

function formatRanking({ experiment }) {
  const query = new URLSearchParams({ workflowType: "machine_learning", [VIEW_KEY]: settings.rankingView });
  return formatTable({ experiment, query });
}

// MLflow cuts a description after a few lines, which hides a sweep's doubts and a summary's graph. Each is opened only
// once, so the user can close it. Charts need the room, and so the description above them stays closed.
function expandDescription() {
  if (shownTable?.query.get("compareRunsMode") === "CHART") return;
  const button = RUN_OVERVIEW.test(location.hash)
    ? [...document.querySelectorAll("button")].find((each) => each.textContent === "Show more")
    : document.querySelector('[data-component-id="mlflow.experiment.metadata_editor.expand_button"]');
  if (button && !expandedDescriptions.has(button.parentElement)) {
    expandedDescriptions.add(button.parentElement);
    button.click();
  }
}

// Grouping summaries by `method` would average a method's runs with and without a prior, so only the variant is offered.
function hideGroupingByMethod() {
  const items = [...document.querySelectorAll('[role="menuitemcheckbox"][data-component-id*="runsgroupbyselector"]')];
  if (!items.some((item) => item.textContent === settings.variantTag)) return;
  for (const item of items) {
    if (item.textContent === "method" && item.ariaChecked !== "true") item.style.display = "none";
  }
}

// MLflow names a bar only in a tooltip. Plotly keeps the names with the chart, in the order of the bars.
function labelBars(chart) {
  const [series, ...otherSeries] = chart.data ?? [];
  const layer = chart.querySelector(".barlayer");
  if (!layer) return;
  const bars = series?.names && otherSeries.length === 0 ? [...layer.querySelectorAll(".point > path")] : [];
  const labels = bars.map((bar, index) => {
    const { y, height } = bar.getBBox();
    return { y: y + height / 2, text: `${series.names[index]}: ${series.text[index]}` };
  });
  const content = JSON.stringify(labels);
  const oldGroup = chart.querySelector(".bar-labels");
  if (oldGroup?.dataset.content === content) return;
  oldGroup?.remove();
  if (labels.length === 0) return;
  const group = document.createElementNS(SVG, "g");
  group.classList.add("bar-labels");
  group.dataset.content = content;
  for (const { y, text } of labels) {
    const label = group.appendChild(document.createElementNS(SVG, "text"));
    label.setAttribute("x", LABEL_INDENT);
    label.setAttribute("y", y);
    label.textContent = text;
  }
  layer.after(group);
}

function adaptPage() {
  rememberTable();
  restoreSearch();
  expandDescription();
  hideGroupingByMethod();
  document.querySelectorAll(".js-plotly-plot").forEach(labelBars);
}

answerSearchesInOrder();
setSearchAside();
addEventListener("popstate", setSearchAside);
addEventListener("click", followLinkToTable, { capture: true });
new MutationObserver(adaptPage).observe(document, { childList: true, subtree: true, attributeFilter: ["d", "href"] });
