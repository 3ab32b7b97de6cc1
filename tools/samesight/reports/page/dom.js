"use strict";
// Making elements and numbers. Users' text reaches the page only as text nodes and attributes: nothing parses markup.

const OUTCOMES = ["agrees", "borderline", "differs"];
const SIDES = ["reference", "candidate"];
const SVG_TAGS = new Set(["svg", "g", "rect", "path", "image", "text", "title", "clipPath", "pattern"]);
// Each tone has a shape of its own, so that none is told by colour alone.
const TONES = { same: "good", agrees: "good", different: "bad", differs: "bad", borderline: "unsure", "could not tell": "unsure" };
const SIGNS = { good: "M4.5 8.5 7 11l4.5-5.5", bad: "M5 5l6 6M11 5l-6 6", unsure: "M8 4.5V9M8 11.5h0" };
const PLATES = { good: "M8 0a8 8 0 1 0 .01 0z", bad: "M2 .5h12l1.5 1.5v12l-1.5 1.5H2L.5 14V2z", unsure: "M8-1l9 9-9 9-9-9z" };

function make(tag, attributes, ...children) {
  const node = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return fill(node, children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

function short(value) {
  if (value == null) return "NaN";
  const rounded = Number(value.toPrecision(3));
  return rounded && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
}

const fixed = (score) => (score ?? NaN).toFixed(3);
const number = (value) => value.toLocaleString("en");
const percent = (share) => `${(100 * share).toFixed(1)}%`;
const duration = (seconds) => (seconds < 1 ? `${short(seconds * 1000)} ms` : `${short(seconds)} s`);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const faint = (...children) => make("p", { class: "faint" }, children);
const button = (text, onclick, attributes = {}) => make("button", { type: "button", onclick, ...attributes }, text);
const swatch = (side) => make("i", { class: `swatch ${side}` });
const sign = (tone) => make("svg", { class: `sign ${tone}`, viewBox: "-1 -1 18 18", "aria-hidden": "true" },
  make("path", { d: PLATES[tone] }), make("path", { d: SIGNS[tone] }));
const badge = (word) => make("span", { class: `badge ${TONES[word]}` }, sign(TONES[word]), word);
const bar = (share, text, kind = "") => make("span", { class: `bar ${kind}`, style: `--share: ${share ?? 0}` }, text);

// It scrolls by itself on a narrow screen, and so takes the keyboard's focus.
function table(label, head, rows) {
  return make("div", { class: "scrolls", tabindex: 0, role: "group", "aria-label": label },
    make("table", {},
      make("tr", {}, head.map((text) => make("th", { scope: "col" }, text))),
      rows.map((cells) => make("tr", {}, cells.map((cell) => make("td", {}, cell))))));
}

function folded(items, most) {
  if (items.length <= most + 1) return make("ul", {}, items);
  return [
    make("ul", {}, items.slice(0, most)),
    make("details", {}, make("summary", {}, `${number(items.length - most)} more`), make("ul", {}, items.slice(most))),
  ];
}

// A frame or a page served without TLS has no clipboard API, and copies its selection.
function copyButton(source, label = "Copy") {
  const node = button(label, () => {
    getSelection().selectAllChildren(source);
    node.textContent = document.execCommand("copy") ? "Copied" : "Selected";
    setTimeout(() => { node.textContent = label; }, 1500);
  }, { "aria-live": "polite" });
  return node;
}
