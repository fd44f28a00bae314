// Replaces this document with facts about the profile in its frame, as JSON between two marks.
onload = () => {
  const page = frames[0].document;
  const all = (selector) => [...page.querySelectorAll(selector)];
  const brightness = (cell) => frames[0].getComputedStyle(cell).fill.match(/\d+/g).reduce((sum, part) => sum + +part, 0);
  const facts = {
    names: all("tbody th").map((heading) => heading.textContent),
    findings: all("li").map((item) => item.textContent),
    foreign: all("script, img, link, iframe, [src], [href], [onerror]").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    nodes: all("#traffic .node").length,
    pairs: all("#traffic .pair").length,
    smallest: Math.min(...all("#ranks rect, #traffic .pair").map((cell) => cell.getBoundingClientRect().width)),
    darkest: all("#ranks tbody tr:first-child rect").sort((a, b) => brightness(a) - brightness(b))[0].textContent,
  };
  // The dump of the document would escape these.
  const text = JSON.stringify(facts).replace(/[<>&]/g, (sign) => "\\u00" + sign.charCodeAt(0).toString(16));
  document.documentElement.textContent = "@" + "@" + text + "@" + "@";
};
