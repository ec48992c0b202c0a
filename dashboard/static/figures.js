function drawFigures(root) {
  for (const element of root.querySelectorAll(".figure[data-figure]")) {
    const figure = JSON.parse(element.dataset.figure);
    Plotly.react(element, figure.data, figure.layout, { responsive: true, displayModeBar: false });
  }
}

drawFigures(document);
