// The whole network: the station-by-time picture, and the map.
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

// Each state, and then each again in a paler shade.
const SHADES = [...data.colours, ...data.colours.map((colour) => `${colour}70`)];
const SHADE_NAMES = [...data.states, ...data.states.map((state) => `partly ${state}`)];

// The worst of the states that share a pixel; pale if it is the lesser part.
function shadeOf(states) {
  const worst = states.reduce((a, b) => (a === NOT_DUE || (b !== NOT_DUE && b > a) ? b : a));
  const count = states.reduce((sum, state) => sum + (state === worst), 0);
  return worst === OBSERVED || 2 * count >= states.length ? worst : worst + data.states.length;
}

const lacking = (variable, station) => [FILLED, REPLACED, MISSING].reduce((sum, state) => sum + variable.shares[state][station], 0);

// Where not every row has room for its name, the chosen station and those with the most gaps get theirs.
function labelledRows(variable, station, rowsApart) {
  const byNeed = [...data.stations.keys()].sort((a, b) => lacking(variable, b) - lacking(variable, a));
  const labelled = [station];
  for (const row of byNeed) {
    const wanted = rowsApart <= 1 || lacking(variable, row) > 0;
    if (wanted && labelled.every((other) => Math.abs(other - row) >= rowsApart)) labelled.push(row);
  }
  return labelled.sort((a, b) => a - b);
}

// `rows` are the first and last station in view.
function drawAvailability(variable, cells, station, period, rows) {
  const count = data.stations.length;
  const [first, last] = pointsIn(period);
  const merged = Math.ceil((last - first + 1) / Math.max(byId("availability").clientWidth - 150, 100));
  const starts = Array.from({ length: Math.ceil((last - first + 1) / merged) }, (_, column) => first + column * merged);
  const z = data.stations.map((_, row) => {
    const states = cells.state.subarray(row * POINTS, (row + 1) * POINTS);
    return starts.map((start) => shadeOf(states.subarray(start, start + merged)));
  });
  const picture = {
    type: "heatmap",
    z,
    x: [...z[0].keys(), z[0].length].map((column) => stamp((first + column * merged) * data.stride - 0.5)),
    zmin: -0.5,
    zmax: SHADES.length - 0.5,
    colorscale: SHADES.flatMap((colour, shade) => [shade, shade + 1].map((end) => [end / SHADES.length, colour])),
    showscale: false,
    text: z.map((states, row) => {
      const labels = SHADE_NAMES.map((state) => `${plain(data.stations[row])}: <b>${state}</b>`);
      return states.map((state) => labels[state]);
    }),
    hovertemplate: "%{text}<br>%{x} UTC<extra></extra>",
  };
  const height = Math.max(Math.min(count * 22, 440), count <= 70 ? count * 11 : 520, Math.min(count, 2000));
  const rowsPerPixel = (rows[1] - rows[0]) / height;
  const ticks = labelledRows(variable, station, 10.9 * rowsPerPixel);
  const reach = 0.5 + rowsPerPixel;
  const band = { type: "rect", xref: "paper", x0: 0, x1: 1, y0: station - reach, y1: station + reach };
  return draw("availability", [picture], {
    height: height + 50,
    plot_bgcolor: data.colours[OBSERVED],
    margin: { l: 10, r: 12, t: 4, b: 46 },
    xaxis: timeAxis({ range: [...period], showgrid: false, ticks: "outside", tickcolor: GREY }),
    yaxis: axis("", {
      range: [rows[1], rows[0]],
      showgrid: false,
      ticks: "",
      ticklabelstandoff: 4,
      tickvals: ticks,
      ticktext: ticks.map((row) => plain(shortened(data.stations[row], NARROW ? 11 : 20))),
      tickfont: { size: 10 },
    }),
    shapes: [{ ...band, line: { color: data.ink, width: 1 } }],
  });
}

const { lat, lon, links } = data.map;
const LOCATED = [...data.stations.keys()].filter((station) => lat[station] !== null && lon[station] !== null);

// The stations of the first view. A few overseas ones would shrink all others to a dot.
const MAINLAND = (() => {
  const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
  const [north, east] = [lat, lon].map((degrees) => median(LOCATED.map((station) => degrees[station])));
  const away = (station) => Math.hypot(lat[station] - north, lon[station] - east);
  const usual = median(LOCATED.map(away));
  return LOCATED.filter((station) => away(station) <= 12 * usual || !usual);
})();

const [EAST, NORTH] = [lon, lat].map((degrees) => {
  const [low, high] = [Math.min, Math.max].map((end) => end(...MAINLAND.map((each) => degrees[each])));
  const margin = 0.06 * (high - low) || 0.05;
  return [low - margin, high + margin];
});
const MAP_SHAPE = (data.map.aspect * (NORTH[1] - NORTH[0])) / (EAST[1] - EAST[0]);
if (MAP_SHAPE < 0.8) byId("network").classList.replace("leaning", "even");

function drawMap(variable, station) {
  const counted = (count, words) => count && `${count} station${count > 1 ? "s" : ""} ${words}.`;
  byId("unmapped").textContent = [
    counted(data.stations.length - LOCATED.length, "without coordinates not shown"),
    counted(LOCATED.length - MAINLAND.length, "far outside this view"),
  ].filter(Boolean).join(" ");
  byId("map").hidden = !LOCATED.length;
  if (!LOCATED.length) return;

  const size = Math.min(Math.max(85 / Math.sqrt(LOCATED.length), 5), 13);
  const measures = (each) => variable.shares[OBSERVED][each] + lacking(variable, each) > 0;
  const lines = (pairs, line) => ({
    ...pieces(pairs.map((pair) => pair.map((end) => [lon[end], lat[end]]))),
    mode: "lines",
    line,
    hoverinfo: "skip",
  });
  const markers = (stations, marker, note) => ({
    x: stations.map((each) => lon[each]),
    y: stations.map((each) => lat[each]),
    customdata: stations,
    text: stations.map((each) => `<b>${plain(data.stations[each])}</b><br>${plain(note(each))}`),
    hovertemplate: "%{text}<extra></extra>",
    mode: "markers",
    marker: { size, symbol: stations.map((each) => (data.toVisit.includes(each) ? "diamond" : "circle")), ...marker },
  });
  const measuring = LOCATED.filter(measures);
  const shading = {
    color: measuring.map((each) => 100 * lacking(variable, each)),
    cmin: 0,
    cmax: Math.max(10, ...measuring.map((each) => 100 * lacking(variable, each))),
    colorscale: [[0, "#e6edf2"], [0.4, "#4b9bd8"], [1, "#0a3560"]],
    line: { color: "#5b6b78", width: 0.8 },
    colorbar: {
      title: { text: "Not observed (%)", side: "top", font: { size: 12 } },
      orientation: "h", thickness: 8, len: 0.7, outlinewidth: 0, y: 1, yanchor: "bottom",
    },
  };
  const ring = { symbol: "circle-open", size: size + 11, color: data.ink, line: { width: 2 } };
  return draw(
    "map",
    [
      lines(links, { color: "#c2ced7", width: 1 }),
      lines(links.filter((pair) => pair.includes(station)), { color: data.ink, width: 1.6 }),
      markers(LOCATED.filter((each) => !measures(each)), { color: "white", line: { color: "#c2ced7", width: 1 } }, () => "not measured"),
      markers(measuring, shading, (each) => `${percent(variable.shares[OBSERVED][each])} observed`),
      { ...markers([station], ring, () => ""), hovertemplate: null, hoverinfo: "skip" },
    ],
    {
      height: Math.min(Math.max((byId("map").clientWidth - 70) * MAP_SHAPE + 120, NARROW ? 300 : 400), 610),
      showlegend: false,
      hovermode: "closest",
      uirevision: "kept",
      xaxis: axis("Longitude (°E)", { range: [...EAST] }),
      yaxis: axis("Latitude (°N)", { range: [...NORTH], scaleanchor: "x", scaleratio: data.map.aspect }),
    },
  );
}
