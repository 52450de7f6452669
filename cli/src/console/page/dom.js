// Views describe what should be on the page, and `render` changes only what differs. That is how
// focus, scrolling, open details and a selection survive an update. A string is only ever text.

/**
 * @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Props
 *   Attributes, handlers named `on…`, and a `key` that identifies the element among its siblings.
 * @typedef {{tag: string, props: Props, children: Child[]}} View
 * @typedef {View | Element | string | false | null | undefined} Item An `Element` is placed as it is.
 * @typedef {Item | Item[]} Child
 */

const SVG = "http://www.w3.org/2000/svg";
/** @type {WeakMap<Node, string>} */
const identities = new WeakMap();
/** @type {WeakMap<Element, Props>} */
const applied = new WeakMap();

/**
 * @param {string} selector A tag and its classes, such as `p.note.bad`.
 * @param {Props} props
 * @param {Child[]} children
 * @returns {View}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  return { tag, props: { ...props, class: classes.join(" ") || null }, children };
}

/** @param {string} id */
export function byId(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`The page has no #${id}.`);
  return element;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  const focused = document.activeElement;
  reconcile(parent, children);
  if (!(focused instanceof HTMLElement) || focused === document.activeElement) return;
  // An element loses the focus when it is moved. If it has gone, the keyboard carries on from nearby.
  const heir = focused.isConnected ? focused : parent.querySelector("[data-keeps-focus]");
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function reconcile(parent, children) {
  const existing = new Map([...parent.childNodes].map((node) => [identities.get(node), node]));
  // An item that is left out still holds its place, so its siblings keep their identities.
  const wanted = children.flatMap((child, slot) =>
    [child].flat().flatMap((item, index) => {
      if (!item) return [];
      if (item instanceof Element) return [item];
      const place = `${slot}.${index}`;
      const identity = typeof item === "string" ? place : `${item.tag} ${slot} ${item.props.key ?? place}`;
      const node = existing.get(identity) ?? create(parent, item);
      existing.delete(identity);
      identities.set(node, identity);
      if (typeof item !== "string") update(/** @type {Element} */ (node), item);
      else if (node.nodeValue !== item) node.nodeValue = item;
      return [node];
    }),
  );
  const kept = new Set(wanted);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * @param {Element} parent
 * @param {View | string} item
 */
function create(parent, item) {
  if (typeof item === "string") return document.createTextNode(item);
  const isSvg = item.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, item.tag) : document.createElement(item.tag);
}

/**
 * Compares with the last view and not with the element, so what the user changed is left alone.
 * @param {Element} element
 * @param {View} view
 */
function update(element, { props, children }) {
  const before = applied.get(element) ?? {};
  for (const name of Object.keys({ ...before, ...props })) {
    const value = props[name];
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("on")) Reflect.set(element, name, value ?? null);
    else if (value === null || value === undefined || value === false) element.removeAttribute(name);
    else element.setAttribute(name, String(value));
  }
  applied.set(element, props);
  reconcile(element, children);
}
