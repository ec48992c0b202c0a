function drawFigures() {
  for (const element of document.querySelectorAll(".figure[data-figure]")) {
    if (element.drawn === element.dataset.figure) continue;
    element.drawn = element.dataset.figure;
    const figure = JSON.parse(element.drawn);
    // A figure with a height of its own would collapse, and the page jump, while it is drawn again.
    element.style.minHeight = `${figure.layout.height}px`;
    Plotly.react(element, figure.data, figure.layout, { responsive: true, displayModeBar: false });
  }
}

drawFigures();
