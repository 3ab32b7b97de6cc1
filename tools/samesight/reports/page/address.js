// The view, which is kept in the address after its #. Anyone can write an address, so each reader checks its values.

const FILTERS = ["q", "outcome", "kind", "class"];
const OF_THE_LIST = [...FILTERS, "sort", "page"];
const OF_THE_VIEWER = ["image", "finding", "zoom"];

let view = new URLSearchParams(location.hash.slice(1));
let onViewChange = () => {};
let addressTimer;

const viewed = (key) => view.get(key) ?? "";
const viewedIndex = (key, count) => (/^\d+$/.test(viewed(key)) && Number(viewed(key)) < count ? Number(viewed(key)) : null);
const cleared = (keys) => Object.fromEntries(keys.map((key) => [key, ""]));

function writeAddress(method) {
  clearTimeout(addressTimer);
  // A notebook's frame has no address of its own.
  if (location.protocol !== "about:") history[method](null, "", `#${view}`);
}

// With `step`, the browser's Back undoes it. Browsers limit how often an address may change, which a drag would pass.
function remember(changes, step = false) {
  if (step) writeAddress("replaceState");
  for (const [key, value] of Object.entries(changes)) {
    if (value === "" || value === null) view.delete(key);
    else view.set(key, value);
  }
  clearTimeout(addressTimer);
  if (step) writeAddress("pushState");
  else addressTimer = setTimeout(writeAddress, 100, "replaceState");
}

function go(changes, step = false) {
  remember(changes, step);
  onViewChange();
}

addEventListener("hashchange", () => {
  clearTimeout(addressTimer);
  view = new URLSearchParams(location.hash.slice(1));
  onViewChange();
});
