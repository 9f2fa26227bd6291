import { movePreview } from "/preview.js";
import { $ } from "/util.js";

const ACTION_KEYS = { p: "pin", s: "similar", d: "day", y: "right", n: "wrong" };

export const focusCard = (place) => $("grid").children[place]?.querySelector(".open").focus();

export const focusedCard = () =>
  [...$("grid").children].indexOf(document.activeElement.closest(".card"));

function moveInGrid(key) {
  const place = focusedCard();
  const columns = getComputedStyle($("grid")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
  if (place < 0) focusCard(0);
  else if (key === "ArrowUp" && place < columns) $("query").focus();
  else focusCard(Math.min(place + step, $("grid").children.length - 1));
}

/** Returns whether the key did anything. */
function press({ key, target }) {
  if (target === $("query") && key === "ArrowDown") focusCard(0);
  else if (target.matches("input") || $("pins").open) return false;
  else if (key === "/") {
    $("preview").close();
    $("query").select();
    $("query").focus();
  } else if (key.startsWith("Arrow")) ($("preview").open ? movePreview : moveInGrid)(key);
  else if (Object.hasOwn(ACTION_KEYS, key.toLowerCase())) {
    const scope = $("preview").open ? $("preview") : target.closest(".card");
    scope?.querySelector(`[data-action=${ACTION_KEYS[key.toLowerCase()]}]`)?.click();
  } else return false;
  return true;
}

addEventListener("keydown", (event) => {
  if (!(event.ctrlKey || event.metaKey || event.altKey) && press(event)) event.preventDefault();
});
