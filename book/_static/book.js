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
