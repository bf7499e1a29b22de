const fold = open => document.querySelectorAll(".tree details").forEach((node, index) => {
  node.open = open || index === 0;
});
document.querySelectorAll("button").forEach(button => {
  button.addEventListener("click", () => fold(button.value === "open"));
});
addEventListener("beforeprint", () => fold(true));
