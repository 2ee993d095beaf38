// Updates the totals to count the cells that the filter shows. If it shows none, says which conditions are to blame.

function drawTally(tally, counted) {
  const [all, shown] = [{}, {}];
  for (const cell of counted) {
    all[cell.status] = (all[cell.status] ?? 0) + 1;
    if (cell.shown) shown[cell.status] = (shown[cell.status] ?? 0) + 1;
  }
  for (const item of tally.children) {
    const { status } = item.dataset;
    const number = shown[status] ?? 0;
    hide(item, !number);
    item.querySelector("b").replaceChildren(figure(number), number < all[status] ? el("span", { class: "of" }, ` of ${figure(all[status])}`) : "");
  }
}

function whyNothing(conditions) {
  if (comparison) return [comparison.differing ? "No case that differs meets the other filters." : "No case differs."];
  const counted = conditions.map(({ name, holds }) => ({ name, number: cells.filter(holds).length }));
  const unmet = counted.filter(({ number }) => !number);
  if (unmet.length) return unmet.map(({ name }) => `No case in this report matches ${name}.`);
  const each = counted.map(({ name, number }) => `${figure(number)} ${number === 1 ? "matches" : "match"} ${name}.`);
  return ["No case meets all of these at once:", ...each];
}

watch(filterOf, (view) => {
  const shown = cells.filter(isShown).length;
  const reasons = shown || !isFiltered(view) ? [] : whyNothing(conditionsOf(view));
  for (const grid of grids) drawTally(grid.matrix.querySelector(".tally"), grid.cells);
  drawTally(byId("totals").firstElementChild, cells);
  byId("shown").value = `${figure(shown)} of ${figure(cells.length)} shown`;
  byId("nothing").querySelector("ul").replaceChildren(...reasons.map((reason) => el("li", {}, reason)));
  hide(byId("nothing"), !reasons.length);
  const searched = searchCondition(view.search);
  byId("understood").textContent = searched ? `Searching for ${searched.name}.` : "";
  hide(byId("filtered"), !isFiltered(view));
});
