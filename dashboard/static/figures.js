function drawFigures() {
  for (const element of document.querySelectorAll(".figure[data-figure]")) {
    if (element.drawn === element.dataset.figure) continue;
    element.drawn = element.dataset.figure;
    const figure = JSON.parse(element.drawn);
    // On a phone the legend takes a line for each entry.
    if (element.clientWidth < 480) figure.layout.height += 19 * figure.data.filter((trace) => trace.name).length;
    // Without this the figure collapses while it is drawn again, and the page jumps.
    element.style.minHeight = `${figure.layout.height}px`;
    Plotly.react(element, figure.data, figure.layout, { responsive: true, displayModeBar: false });
  }
}

drawFigures();
