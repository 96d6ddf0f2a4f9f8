// Holdout error, beside the baselines'.
const BASELINES = {
  idw: { name: "Inverse distance", color: "#6f7f8b", dash: "dash", symbol: "square", pattern: "" },
  linear: { name: "Interpolation", color: "#b4c0c9", dash: "dot", symbol: "triangle-up", pattern: "/" },
};
const lookOf = (method) =>
  BASELINES[method] ?? { name: `mcweather (${method})`, color: data.colours[FILLED], dash: "solid", symbol: "circle", pattern: "" };

function summariseScores(variable, rows, nights) {
  const amount = ({ error }) =>
    variable.kind === "categorical" ? `${percent(error / 100)} wrong` : withUnits(Number(error.toPrecision(2)), variable.units);
  const errors = rows.map((row) => {
    const part = row.filled_share < 0.95 ? ` (on the ${percent(row.filled_share)} that it could fill)` : "";
    return `${amount(row)} by ${row.method in BASELINES ? lookOf(row.method).name.toLowerCase() : row.method}${part}`;
  });
  const { coverage } = rows[0];
  const band = coverage === null ? "" : ` The 90% band held ${percent(coverage)} of the hidden values.`;
  return `${variable.title}, over ${nights} night${nights > 1 ? "s" : ""}: ${errors.join(", ")}.${band}`;
}

async function drawHoldouts(variable) {
  if (!byId("score-charts")) return;
  const [overall, nightly, gaps] = ["overall", "night", "gap"].map((table) =>
    data.scores[table].filter((row) => row.variable === variable.name),
  );
  byId("score-charts").hidden = !overall.length;
  if (!overall.length) {
    byId("score-summary").textContent = `${variable.title} has no holdout scores yet.`;
    return;
  }
  overall.sort((a, b) => (a.method in BASELINES) - (b.method in BASELINES));
  const nights = [...new Set(nightly.map((row) => row.night))].sort();
  byId("score-summary").textContent = summariseScores(variable, overall, nights.length);

  const traces = (rows, key, style) =>
    overall.map(({ method }) => {
      const own = rows.filter((row) => row.method === method);
      const look = lookOf(method);
      return { name: plain(look.name), x: own.map((row) => row[key]), y: own.map((row) => row.error), ...style(look) };
    });
  const measure = variable.kind === "categorical" ? "Wrong (%)" : `RMSE${variable.units && ` (${variable.units})`}`;
  const layout = (xaxis) => ({
    height: 290,
    hovermode: "x unified",
    showlegend: true,
    xaxis: { ...xaxis, fixedrange: true },
    yaxis: axis(measure, { rangemode: "tozero", fixedrange: true, hoverformat: ".3~r" }),
  });
  const line = ({ color, dash, symbol }) => ({ mode: "lines+markers", line: { color, dash }, marker: { symbol, size: 7 }, cliponaxis: false });
  const bar = ({ color, pattern }) => ({ type: "bar", marker: { color, pattern: { shape: pattern, solidity: 0.6 } } });
  const few = nights.length < 7 ? { tickvals: nights } : {};
  await draw("by-night", traces(nightly, "night", line), layout(axis("Night", { type: "date", tickformat: "%-d %b", ...few })));
  await draw("by-gap", traces(gaps, "gap", bar), layout(axis("Length of the gap", { categoryarray: data.gapClasses })));
}
