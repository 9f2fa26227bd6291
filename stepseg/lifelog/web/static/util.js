export const $ = (id) => document.getElementById(id);

/** Children that are strings become text nodes, so nothing of the user's is read as markup. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter(Boolean));
  return node;
}

export async function ask(endpoint, request = {}) {
  const response = await fetch(`/api/${endpoint}`, { method: "POST", body: JSON.stringify(request) })
    .catch(() => { throw new Error("The server has stopped. Run stepseg lifelog serve again."); });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

// Times are readings of a local clock. Formatting them as UTC keeps this computer's zone out of it.
export const dayName = (time, length = "short") =>
  new Date(`${time.slice(0, 10)}T00:00Z`).toLocaleDateString(undefined, {
    weekday: length, day: "numeric", month: length, year: "numeric", timeZone: "UTC",
  });

export const clock = (time) => time.slice(11, 16);

export function when({ time, start = time, end = time }) {
  if (!time) return "Undated";
  return `${dayName(start)}, ${[...new Set([clock(start), clock(end)])].join("–")}`;
}

/** A photo's picture, or its words if it has none. */
export function picture(photo, size = "thumbnail") {
  const words = photo.caption || photo.tags || photo.image;
  if (!photo.picture) return element("span", { className: "words" }, words);
  const image = element("img", { loading: "lazy", alt: words, src: `/${size}/${photo.id}` });
  image.onerror = () =>
    image.replaceWith(element("span", { className: "words" }, `${photo.image} cannot be opened`));
  return image;
}

/** Asks the page to act on a photo; app.js listens. */
export const act = (action, photo) =>
  document.dispatchEvent(new CustomEvent("act", { detail: { action, photo } }));
