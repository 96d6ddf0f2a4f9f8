// What all the charts share.
const byId = (id) => document.getElementById(id);
const TOUCH = matchMedia("(pointer: coarse)").matches;
const NARROW = matchMedia("(max-width: 600px)").matches;
const GREY = "#8a99a5";

// Plotly takes markup and %{...} templates in its labels, so users' text goes in as character references.
const plain = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${Number((100 * share).toFixed(1))}%`);
const withUnits = (value, units) => (["", "°", "%"].includes(units) ? `${value}${units}` : `${value} ${units}`);

const axis = (title, more) => ({
  title: { text: plain(title), standoff: 8, font: { size: 12 } },
  gridcolor: "#edf1f4",
  zeroline: false,
  automargin: true,
  ...more,
});

const timeAxis = (more) =>
  axis("Time (UTC)", {
    type: "date",
    hoverformat: "%-d %b %Y %H:%M",
    tickangle: 0,
    nticks: NARROW ? 5 : 0,
    tickformatstops: [
      { dtickrange: [null, 86399999], value: "%H:%M<br>%-d %b" },
      { dtickrange: [86400000, 2e9], value: "%-d %b" },
      { dtickrange: [2e9, null], value: "%b<br>%Y" },
    ],
    ...more,
  });

function draw(id, traces, layout) {
  const common = {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#4b5b68" },
    margin: { l: 10, r: 12, t: 8, b: 10 },
    legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" },
    hoverlabel: { bgcolor: "white", bordercolor: GREY, font: { color: data.ink }, align: "left" },
    // On a touch screen, a drag over a chart must scroll the page.
    dragmode: TOUCH ? false : "zoom",
  };
  // The page itself zooms the series and the picture out, together.
  const doubleClick = id === "map" && "reset+autosize";
  const config = { responsive: true, displayModeBar: false, showTips: false, doubleClick };
  return Plotly.react(id, traces, { ...common, ...layout }, config);
}

// The first and last index of each run of items that pass the test.
function runsOf(items, test) {
  const runs = [];
  items.forEach((item, index) => {
    if (!test(item)) return;
    if (runs.at(-1)?.[1] === index - 1) runs.at(-1)[1] = index;
    else runs.push([index, index]);
  });
  return runs;
}

// A trace's x and y from pieces, each a list of [x, y], with a break after every piece.
function pieces(list) {
  const joined = list.flatMap((piece) => [...piece, [null, null]]);
  return { x: joined.map(([x]) => x), y: joined.map(([, y]) => y) };
}
