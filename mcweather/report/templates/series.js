// One station's series.
const WHOLE_PERIOD = [stamp(-0.5), stamp(data.steps - 0.5)];

function describe(variable, point) {
  const show = (value) => plain(variable.categories[value] ?? withUnits(value, variable.units));
  const lines = [];
  if (point.value === null) lines.push(`<b>No value</b>: ${point.reason}`);
  else if (!point.estimated) lines.push(`<b>${show(point.value)}</b> observed`);
  else {
    lines.push(`<b>${show(point.value)}</b> estimated by ${point.method}`);
    if (variable.kind === "categorical") lines.push(`Chance of being wrong ${plain(percent(point.error))}`);
    else if (point.error) lines.push(`Standard error ${show(point.error)}`);
  }
  if (!Number.isNaN(point.original)) lines.push(`Rejected reading ${show(point.original)}`);
  const checks = Object.entries(data.checks).filter(([bit]) => point.qc & bit);
  if (checks.length) lines.push(`Flags: ${checks.map(([, name]) => name).join(", ")}`);
  return lines.join("<br>");
}

function bounds(variable, point) {
  const reach = point.estimated ? data.normal90 * point.error : 0;
  const [lowest, highest] = variable.limits;
  return [Math.max(point.value - reach, lowest ?? -Infinity), Math.min(point.value + reach, highest ?? Infinity)];
}

function valueRange(variable, points) {
  if (variable.kind === "categorical") return [-0.5, variable.categories.length - 0.5];
  if (variable.kind === "direction") return [-10, 370];
  const ends = points.filter((point) => point.value !== null).flatMap((point) => [point.value, ...bounds(variable, point)]);
  if (!ends.length) return [0, 1];
  const low = ends.reduce((a, b) => Math.min(a, b));
  const high = ends.reduce((a, b) => Math.max(a, b));
  const margin = 0.07 * (high - low) || 0.5;
  return [low - margin, high + margin];
}

function dots(name, points, marker, value = (point) => point.value) {
  return { name, x: points.map((point) => point.time), y: points.map(value), mode: "markers", marker };
}

// Directions and categories jump, so they get no line.
function dotTraces(variable, points) {
  const estimates = points.filter((point) => point.estimated);
  // A direction's band carries on through north.
  const turns = estimates.flatMap((point) => [-360, 0, 360].map((turn) => ({ ...point, value: point.value + turn })));
  const bands = turns
    .map((point) => bounds(variable, point).map((end) => [point.time, end]))
    .filter(([[, low], [, high]]) => low < high);
  const band = { name: "90% band", ...pieces(bands), mode: "lines", line: { color: "#1c78c040", width: 2 }, legendrank: 1500 };
  return [
    ...(variable.kind === "direction" ? [band] : []),
    dots("Observed", points.filter((point) => point.state === OBSERVED), { color: data.ink, size: 3 }),
    dots("Estimated", estimates, { color: data.colours[FILLED], size: 6, symbol: "diamond-open" }),
  ];
}

function lineTraces(variable, points) {
  const shape = variable.kind === "amount" ? "vh" : "linear";
  // Estimates reach to the observations on either side, so that a single one is a line too.
  const spells = runsOf(points, (point) => point.estimated).map(([first, last]) =>
    points.slice(Math.max(first - 1, 0), last + 2).filter((point) => point.value !== null),
  );
  const edge = (spell, side) => spell.map((point) => [point.time, bounds(variable, point)[side]]);
  const alone = (point, index) =>
    point.value !== null && (points[index - 1]?.value ?? points[index + 1]?.value ?? null) === null;
  const betweenEstimates = (point, index) =>
    point.state === OBSERVED && points[index - 1]?.state !== OBSERVED && points[index + 1]?.state !== OBSERVED;
  return [
    {
      name: "90% band",
      ...pieces(spells.map((spell) => [...edge(spell, 0), ...edge(spell, 1).reverse()])),
      mode: "none",
      fill: "toself",
      fillcolor: "#1c78c033",
      legendrank: 3,
    },
    {
      name: "Estimated",
      ...pieces(spells.map((spell) => spell.map((point) => [point.time, point.value]))),
      mode: "lines",
      line: { color: data.colours[FILLED], width: 2, shape },
      legendrank: 2,
    },
    {
      name: "Observed",
      x: points.map((point) => point.time),
      y: points.map((point) => (point.state === OBSERVED ? point.value : null)),
      mode: "lines",
      line: { color: data.ink, width: 1.2, shape },
      legendrank: 1,
    },
    { ...dots("Lone observations", points.filter(betweenEstimates), { color: data.ink, size: 3 }), showlegend: false },
    {
      ...dots("Lone estimates", points.filter((point, index) => point.estimated && alone(point, index)), {
        color: data.colours[FILLED],
        size: 4,
      }),
      showlegend: false,
    },
  ];
}

function drawSeries(variable, cells, station, period) {
  const points = pointsOf(variable, cells, station, period);
  const [low, high] = valueRange(variable, points);
  // A reading such as 999 sits at the edge, instead of flattening the series.
  const inside = (value) => Math.min(Math.max(value, low + 0.02 * (high - low)), high - 0.02 * (high - low));
  const holes = runsOf(points, (point) => point.state === MISSING).map(([first, last]) => {
    const [from, to] = [stamp(points[first].slot - 0.5), stamp(points[last].slot + data.stride - 0.5)];
    return [[from, low], [from, high], [to, high], [to, low]];
  });
  const suspects = points.filter((point) => point.state === OBSERVED && point.qc & data.suspect);
  const rejected = points.filter((point) => !Number.isNaN(point.original));
  const cross = { color: data.colours[REPLACED], symbol: "x", size: rejected.length > 50 ? 4 : 8 };
  const traces = [
    { name: "Missing", ...pieces(holes), mode: "none", fill: "toself", fillcolor: `${data.colours[MISSING]}22`, legendrank: 2000 },
    dots("Rejected", rejected, cross, (point) => inside(point.original)),
    ...(["direction", "categorical"].includes(variable.kind) ? dotTraces : lineTraces)(variable, points),
    dots("Suspect, kept", suspects, { color: "#b26b00", symbol: "circle-open", size: 8 }),
  ].map((trace) => ({ ...trace, hoverinfo: "skip" }));
  const readout = {
    x: points.map((point) => point.time),
    y: points.map((point) => point.value ?? (low + high) / 2),
    text: points.map((point) => describe(variable, point)),
    mode: "none",
    showlegend: false,
    hovertemplate: "%{text}<extra></extra>",
  };
  const ticks = {
    categorical: { tickvals: [...variable.categories.keys()], ticktext: variable.categories.map(plain) },
    direction: { tickvals: [0, 90, 180, 270, 360], ticktext: ["N 0", "E 90", "S 180", "W 270", "N 360"] },
  };
  const unmeasured = points.every((point) => point.state === NOT_DUE);
  return draw("series", [...traces.filter((trace) => trace.x.length), readout], {
    height: 340,
    showlegend: true,
    hovermode: "x",
    xaxis: timeAxis({ range: [...period], showspikes: false }),
    yaxis: axis(variable.label, { range: [low, high], fixedrange: true, showticklabels: !unmeasured, ...ticks[variable.kind] }),
    annotations: unmeasured ? [{ text: `No values: ${points[0].reason}`, xref: "paper", yref: "paper", showarrow: false }] : [],
  });
}

function describeStation(variable, cells, station) {
  const used = new Set(cells.method.subarray(station * POINTS, (station + 1) * POINTS));
  const methods = [...used].filter(Boolean).map((code) => data.methods[code]);
  const altitude = data.map.altitude[station];
  const shares = variable.shares.map((share, state) => share[station] && `${percent(share[station])} ${data.states[state]}`);
  byId("series-title").textContent = `${data.stations[station]}: ${variable.title}`;
  const facts = [altitude !== null && `${Math.round(altitude)} m`, ...shares, methods.length && `method: ${methods.join(", ")}`];
  byId("series-facts").textContent = facts.filter(Boolean).join(" · ");
}
