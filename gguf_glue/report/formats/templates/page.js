const STEP = 10;
const form = document.getElementById("filter");
const more = document.getElementById("more");
const examples = [...document.querySelectorAll("#examples article")];
const filters = [...form.querySelectorAll("select")];
let limit = STEP;

function update() {
  const matching = examples.filter((example) =>
    filters.every((filter) => [example.dataset[filter.name], ""].includes(filter.value)));
  const shown = new Set(matching.slice(0, limit));
  for (const example of examples) example.hidden = !shown.has(example);
  form.querySelector("output").value = `Showing ${shown.size} of the ${matching.length} that match.`;
  more.hidden = shown.size === matching.length;
  return matching;
}

form.addEventListener("change", () => { limit = STEP; update(); });
more.addEventListener("click", () => {
  const next = limit;
  limit += 2 * STEP;
  update()[next].focus();
});
// After Back, a browser restores the filters only once the page has loaded.
addEventListener("pageshow", () => setTimeout(update));
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) details.open = true;
});
form.hidden = !examples.length;
update();
