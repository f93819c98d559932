// Cards are made a screenful at a time, and only from text nodes.
const byId = (id) => document.getElementById(id);
const { names, low, high } = JSON.parse(byId("about").textContent);
const photos = JSON.parse(byId("photos").textContent);
byId("photos").remove();
const grid = document.querySelector("main");
const attributes = names.slice(0, -1);
const digits = high - low > 20 ? 1 : 2;
const title = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
let shown = [];
let bestFirst = true;

function make(tag, properties, ...children) {
  const drawn = ["svg", "polygon", "text"].includes(tag);
  const element = document.createElementNS(`http://www.w3.org/${drawn ? "2000/svg" : "1999/xhtml"}`, tag);
  for (const [key, value] of Object.entries(properties)) element.setAttribute(key, value);
  element.append(...children);
  return element;
}

function radar(scores) {
  const at = (index, radius) => {
    const angle = (2 * Math.PI * index) / attributes.length;
    return [radius * Math.sin(angle), -radius * Math.cos(angle)];
  };
  const ring = (radius, kind) => make("polygon", { class: kind, points: attributes.map((_, i) => at(i, radius(i))).join(" ") });
  const labels = attributes.map((name, i) => make("text", { x: at(i, 52)[0], y: at(i, 50)[1] }, title(name).slice(0, 3)));
  const shape = ring((i) => 8 + (32 * (scores[i] - low)) / (high - low), "shape");
  const webs = [8, 24, 40].map((radius) => ring(() => radius, "web"));
  return make("svg", { viewBox: "-58 -58 116 112", role: "img", "aria-label": "Radar plot" }, ...webs, shape, ...labels);
}

function card({ image, scores, spreads, reasons, error, picture }) {
  const name = make("span", { class: "name" }, image);
  if (error) return make("article", {}, make("div", { class: "head" }, name), make("p", { class: "error" }, error));
  const overall = make("b", { class: "overall" }, scores.at(-1).toFixed(digits));
  const spread = make("span", { class: "spread" }, `± ${spreads.at(-1).toFixed(digits)}`);
  const rows = attributes.flatMap((one, i) => {
    const mark = { class: String(i) === byId("sort").value ? "sorted" : "" };
    return [make("dt", mark, title(one)), make("dd", mark, scores[i].toFixed(digits))];
  });
  const said = names.filter((one) => reasons[one]).map((one) => make("p", {}, make("b", {}, `${title(one)}: `), reasons[one]));
  return make(
    "article",
    {},
    make("img", { src: `data:image/webp;base64,${picture}`, alt: image }),
    make("div", { class: "head" }, name, overall, spread),
    make("div", { class: "scores" }, attributes.length > 2 ? radar(scores) : "", make("dl", {}, ...rows)),
    said.length ? make("details", {}, make("summary", {}, "Reasons"), ...said) : "",
  );
}

const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && more(), { rootMargin: "1200px" });

function more() {
  const from = grid.childElementCount;
  grid.append(...shown.slice(from, from + 48).map(card));
  watcher.disconnect(); // watching anew reports the end again if it is still in view
  if (grid.childElementCount < shown.length) watcher.observe(byId("end"));
}

function update() {
  const key = byId("sort").value;
  const sign = bestFirst ? 1 : -1;
  const byName = new Intl.Collator(undefined, { numeric: true }).compare;
  const order = (a, b) => (key === "name" ? byName(a.image, b.image) : b.scores[key] - a.scores[key]);
  const found = photos.filter((photo) => photo.image.toLowerCase().includes(byId("find").value.toLowerCase()));
  const failed = found.filter((photo) => photo.error);
  shown = [...found.filter((photo) => !photo.error).sort((a, b) => sign * order(a, b)), ...failed];
  const count = `${found.length.toLocaleString()} photo${found.length === 1 ? "" : "s"}`;
  byId("count").textContent = count + (failed.length ? `, ${failed.length} unreadable` : "");
  byId("order").textContent = (key === "name" ? ["Z to A", "A to Z"] : ["Worst first", "Best first"])[+bestFirst];
  grid.replaceChildren();
  scrollTo(0, 0);
  more();
}

const choices = [[attributes.length, "overall"], ...attributes.entries(), ["name", "file name"]];
byId("sort").append(...choices.map(([value, name]) => make("option", { value }, title(name))));
byId("sort").onchange = byId("find").oninput = update;
byId("order").onclick = () => {
  bestFirst = !bestFirst;
  update();
};
update();
