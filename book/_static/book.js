// A line may break after a formula, so tie it to the punctuation that follows.
addEventListener("DOMContentLoaded", () => {
  for (const formula of document.querySelectorAll("article span.math")) {
    const after = formula.nextSibling;
    const marks = after?.data?.match(/^[.,;:?)]+/)?.[0];
    if (!marks) continue;
    const tied = document.createElement("span");
    tied.style.whiteSpace = "nowrap";
    formula.replaceWith(tied);
    tied.append(formula, marks);
    after.deleteData(0, marks.length);
  }
});

// Whatever scrolls sideways, such as a wide table on a phone, must be reachable from the keyboard.
addEventListener("load", async () => {
  await window.MathJax?.startup?.promise;
  const observer = new ResizeObserver((entries) => {
    for (const { target } of entries) {
      if (target.scrollWidth > target.clientWidth) target.tabIndex = 0;
    }
  });
  const wide = "pre, div.math, .output, .pst-scrollable-table-container, mjx-container[display]";
  for (const element of document.querySelectorAll(`article :is(${wide})`)) observer.observe(element);
});
