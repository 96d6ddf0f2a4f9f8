// What is chosen, and the controls that change it.
const ALL_ROWS = [-0.5, data.stations.length - 0.5];
const view = { variable: data.variables[0], station: 0, period: WHOLE_PERIOD, rows: ALL_ROWS };
let loaded = {};
let drawing = Promise.resolve();

async function redraw(changes) {
  Object.assign(view, changes);
  const { variable, station, period, rows } = view;
  if (loaded.variable !== variable) {
    loaded = { variable, cells: await unpack(variable) };
    await drawHoldouts(variable);
  }
  byId("variable").value = variable.name;
  byId("station").selectedIndex = station;
  describeStation(variable, loaded.cells, station);
  await drawSeries(variable, loaded.cells, station, period);
  await drawAvailability(variable, loaded.cells, station, period, rows);
  await drawMap(variable, station);
}

// Changes wait their turn, so that a slow one cannot overwrite a later one.
async function show(changes) {
  byId("explorer").ariaBusy = "true";
  const turn = (drawing = drawing.then(() => redraw(changes)).catch(reportError));
  await turn;
  if (turn === drawing) byId("explorer").ariaBusy = "false";
}

const named = (name) => data.variables.find((variable) => variable.name === name);

async function jumpTo(changes) {
  await show(changes);
  byId("series-card").scrollIntoView({ behavior: "smooth", block: "nearest" });
}

// So many days up to the end of the view, or from the start if they do not fit.
function spanning(days) {
  const steps = (days * 86400000) / data.step;
  const from = Math.max(stepAt(view.period[1]) - steps, -0.5);
  return days ? [stamp(from), stamp(from + steps)] : WHOLE_PERIOD;
}

// The series and the picture zoom together.
function followZoom(event) {
  const range = (name) => `${name}.range[0]` in event && [event[`${name}.range[0]`], event[`${name}.range[1]`]];
  const [period, rows] = [range("xaxis"), range("yaxis")];
  if (period || rows) show({ period: period || view.period, rows: rows ? rows.toReversed() : view.rows });
}

const estimated = (station) => view.variable.shares[FILLED][station] + view.variable.shares[REPLACED][station];
// Open on a station that has both observations and estimates to show.
const interest = (station) => Math.min(estimated(station), view.variable.shares[OBSERVED][station]);
await show({ station: [...data.stations.keys()].reduce((best, each) => (interest(each) > interest(best) ? each : best)) });

const stepStation = (by) => show({ station: (view.station + by + data.stations.length) % data.stations.length });
byId("previous").onclick = () => stepStation(-1);
byId("next").onclick = () => stepStation(1);
byId("variable").onchange = ({ target }) => show({ variable: named(target.value) });
byId("station").onchange = ({ target }) => show({ station: target.selectedIndex });
for (const button of document.querySelectorAll("[data-variable]")) {
  const { variable, station } = button.dataset;
  button.onclick = () => jumpTo({ variable: named(variable), station: Number(station ?? view.station), period: WHOLE_PERIOD });
}
for (const button of document.querySelectorAll("[data-days]")) {
  button.onclick = () => show({ period: spanning(Number(button.dataset.days)), rows: ALL_ROWS });
}
for (const button of document.querySelectorAll("[data-pan]")) {
  button.onclick = () => {
    const [from, to] = view.period.map(stepAt);
    const by = Math.min(Math.max((button.dataset.pan * (to - from)) / 2, -0.5 - from), data.steps - 0.5 - to);
    show({ period: [stamp(from + by), stamp(to + by)] });
  };
}
for (const chart of [byId("series"), byId("availability")]) {
  chart.on("plotly_relayout", followZoom);
  chart.on("plotly_doubleclick", () => show({ period: WHOLE_PERIOD, rows: ALL_ROWS }));
}
byId("availability").on("plotly_click", ({ points }) => jumpTo({ station: points[0].y }));
if (LOCATED.length) byId("map").on("plotly_click", ({ points }) => jumpTo({ station: points[0].customdata }));
