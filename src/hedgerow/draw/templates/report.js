const fold = open => document.querySelectorAll(".tree details").forEach((node, index) => {
  node.open = open || index === 0;
});
document.querySelectorAll("button").forEach(button => {
  button.addEventListener("click", () => fold(button.value === "open"));
});
addEventListener("beforeprint", () => fold(true));

const slider = document.getElementById("cutoff");
if (slider) {
  const stops = JSON.parse(slider.dataset.stops);
  const show = () => {
    const [texts, gains, roc] = stops[slider.value];
    document.querySelectorAll("output").forEach(output => output.value = texts[output.name]);
    slider.setAttribute("aria-valuetext", texts.total ?? texts.cutoff);
    for (const [chart, [x, y]] of Object.entries({gains, roc})) {
      const marker = document.querySelector(`#${chart} .marker`);
      marker?.setAttribute("cx", 200 * x);
      marker?.setAttribute("cy", 200 - 200 * y);
    }
  };
  slider.addEventListener("input", show);
  show();
}
