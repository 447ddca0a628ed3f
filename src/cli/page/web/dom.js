// Builds elements. Strings only ever become text nodes or attribute values, never markup.

/**
 * @typedef {Node | string | false} Child false stands for nothing
 * @typedef {Record<string, string | number | boolean>} Attributes
 */

/** @type {(id: string) => HTMLElement} */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {(parent: Element, ...children: Child[]) => void} */
function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children) if (child !== false) parent.append(child);
}

/** @type {<T extends Element>(node: T, attributes: Attributes, children: Child[]) => T} */
function update(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  fill(node, ...children);
  return node;
}

/**
 * @type {<Tag extends keyof HTMLElementTagNameMap>(
 *   tag: Tag, attributes?: Attributes, ...children: Child[]) => HTMLElementTagNameMap[Tag]}
 */
const html = (tag, attributes = {}, ...children) =>
  update(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
const svg = (tag, attributes, ...children) =>
  update(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(...children: Child[]) => HTMLElement} */
const note = (...children) => html("p", { class: "note" }, ...children);

/** @type {(text: string) => HTMLElement} */
const code = (text) => html("code", {}, text);

/**
 * A name from the program, which the style sheet may cut short.
 * @type {(name: Row[string]) => HTMLElement}
 */
const nameTag = (name) => html("bdi", { class: "name", title: formatName(name) }, formatName(name));

/** @type {(colour: string, kind?: string) => HTMLElement} */
const swatch = (colour, kind = "") =>
  html("i", { class: `swatch ${kind}`, style: `color:${colour}` });

/** @type {(part: number, whole: number) => HTMLElement} */
function meter(part, whole) {
  const percent = whole > 0 ? Math.min(100, (100 * part) / whole) : 0;
  return html("span", { class: "meter" }, html("i", { style: `width:${percent}%` }));
}

/** @type {(attributes: Attributes, act: () => void, ...children: Child[]) => HTMLElement} */
function button(attributes, act, ...children) {
  const node = html("button", { type: "button", ...attributes }, ...children);
  node.addEventListener("click", act);
  return node;
}

/** @type {(label: string, act: (text: string) => void) => HTMLElement} */
function searchBox(label, act) {
  const node = html("input", { type: "search", placeholder: label, "aria-label": label });
  node.addEventListener("input", () => act(node.value.trim().toLowerCase()));
  return node;
}

/**
 * A row of buttons of which one is pressed.
 * @type {(labels: string[], chosen: number, choose: (position: number) => void) => HTMLElement}
 */
function choice(labels, chosen, choose) {
  const buttons = labels.map((label, position) => {
    const press = () => {
      buttons.forEach((one, i) => one.setAttribute("aria-pressed", String(i === position)));
      choose(position);
    };
    return button({ "aria-pressed": position === chosen }, press, label);
  });
  return html("div", { class: "choice", role: "group" }, ...buttons);
}

/**
 * A table that scrolls sideways on a narrow screen. Its first `textColumns` are not figures.
 * @type {(heads: Child[], rows: Child[][], textColumns: number) => HTMLElement}
 */
function grid(heads, rows, textColumns) {
  /** @type {(tag: "th" | "td", cells: Child[]) => HTMLElement} */
  const line = (tag, cells) =>
    html("tr", {}, ...cells.map((cell, i) =>
      html(tag, i < textColumns ? {} : { class: "figure" }, cell)));
  return html("div", { class: "scroll" }, html("table", {},
    heads.length > 0 && html("thead", {}, line("th", heads)),
    html("tbody", {}, ...rows.map((cells) => line("td", cells)))));
}
