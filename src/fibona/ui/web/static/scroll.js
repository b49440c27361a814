// Keeping the end of a growing page in view, until the reader scrolls up.

export function pinToEnd(signal) {
  const page = document.documentElement;
  let pinned = false;
  let before = scrollY;

  function onScroll() {
    const atEnd = innerHeight + scrollY >= page.scrollHeight - 8;
    if (scrollY < before && !atEnd) pinned = false;
    if (scrollY > before && atEnd) pinned = true;
    before = scrollY;
  }

  // On every change of size, since a picture takes its room only once it has loaded.
  const keep = () => pinned && scrollTo(0, page.scrollHeight);
  const observer = new ResizeObserver(keep);
  observer.observe(document.body);
  signal.addEventListener("abort", () => observer.disconnect());
  addEventListener("scroll", onScroll, { signal });

  return (on) => {
    pinned = on;
    keep();
    before = scrollY;
  };
}
