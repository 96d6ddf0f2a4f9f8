// The whole network: the station-by-time picture, and the map.
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const stepAt = (time) => (Date.parse(`${time.replace(" ", "T")}${time.length > 10 ? "Z" : ""}`) - data.start) / data.step;

function worstOf(states) {
  return states.reduce((worst, state) => (worst === NOT_DUE || (state !== NOT_DUE && state > worst) ? state : worst));
}

// `rows` are the first and last station in view.
function drawAvailability(cells, station, period, rows) {
  const count = data.stations.length;
  const [from, to] = period.map((time) => Math.min(Math.max(stepAt(time) / data.stride, 0), POINTS - 1));
  const first = Math.floor(from);
  const merged = Math.ceil((to - first + 1) / Math.max(byId("availability").clientWidth - 150, 100));
  const starts = Array.from({ length: Math.ceil((to - first + 1) / merged) }, (_, column) => first + column * merged);
  const z = data.stations.map((_, row) => {
    const states = cells.state.subarray(row * POINTS, (row + 1) * POINTS);
    return starts.filter((start) => start < POINTS).map((start) => worstOf(states.subarray(start, start + merged)));
  });
  const picture = {
    type: "heatmap",
    z,
    x: [...z[0].keys(), z[0].length].map((column) => stamp((first + column * merged) * data.stride - 0.5)),
    zmin: -0.5,
    zmax: data.states.length - 0.5,
    colorscale: data.colours.flatMap((colour, state) => [state, state + 1].map((end) => [end / data.states.length, colour])),
    showscale: false,
    text: z.map((states, row) => {
      const labels = data.states.map((state) => `${plain(data.stations[row])}: <b>${state}</b>`);
      return states.map((state) => labels[state]);
    }),
    hovertemplate: "%{text}<br>%{x} UTC<extra></extra>",
  };
  const height = Math.max(Math.min(count * 22, 440), Math.min(count * 11, 660), Math.min(count, 2000));
  const inView = rows[1] - rows[0];
  const every = Math.ceil((11 * inView) / height - 0.01);
  const ticks = [...data.stations.keys()].filter((row) => row % every === 0);
  const band = { type: "rect", xref: "paper", x0: 0, x1: 1, y0: station - 0.5, y1: station + 0.5 };
  return draw("availability", [picture], {
    height: height + 50,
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

function drawMap(variable, station) {
  const counted = (count, words) => count && `${count} station${count > 1 ? "s" : ""} ${words}.`;
  byId("unmapped").textContent = [
    counted(data.stations.length - LOCATED.length, "without coordinates not shown"),
    counted(LOCATED.length - MAINLAND.length, "far outside this view"),
  ].filter(Boolean).join(" ");
  byId("map").hidden = !LOCATED.length;
  if (!LOCATED.length) return;

  const size = Math.min(Math.max(85 / Math.sqrt(LOCATED.length), 5), 13);
  const lacking = (each) => [FILLED, REPLACED, MISSING].reduce((sum, state) => sum + variable.shares[state][each], 0);
  const measures = (each) => variable.shares[OBSERVED][each] + lacking(each) > 0;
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
    color: measuring.map((each) => 100 * lacking(each)),
    cmin: 0,
    cmax: Math.max(10, ...measuring.map((each) => 100 * lacking(each))),
    colorscale: [[0, "#e6edf2"], [0.4, "#4b9bd8"], [1, "#0a3560"]],
    line: { color: "#5b6b78", width: 0.8 },
    colorbar: {
      title: { text: "Not observed (%)", side: "top", font: { size: 12 } },
      orientation: "h", thickness: 8, len: 0.7, outlinewidth: 0, y: 1, yanchor: "bottom",
    },
  };
  const ring = { symbol: "circle-open", size: size + 11, color: data.ink, line: { width: 2 } };
  const range = (degrees) => {
    const [low, high] = [Math.min, Math.max].map((end) => end(...MAINLAND.map((each) => degrees[each])));
    const margin = 0.06 * (high - low) || 0.05;
    return [low - margin, high + margin];
  };
  const [east, north] = [range(lon), range(lat)];
  const tall = (data.map.aspect * (north[1] - north[0])) / (east[1] - east[0]);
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
      height: Math.min(Math.max((byId("map").clientWidth - 70) * tall + 120, 300), 610),
      showlegend: false,
      hovermode: "closest",
      uirevision: "kept",
      xaxis: axis("Longitude (°E)", { range: east }),
      yaxis: axis("Latitude (°N)", { range: north, scaleanchor: "x", scaleratio: data.map.aspect }),
    },
  );
}
