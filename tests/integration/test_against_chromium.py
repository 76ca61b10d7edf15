"""Generated HTML and CSS: no word that Chromium shows may be missing from what is read."""

import html
import json
import os
import random
import re
import shutil
import subprocess

import pytest

from postsift.engine.mail.html import render

PAGES = int(os.environ.get("POSTSIFT_TEST_PAGES", "400"))
SEED = int(os.environ.get("POSTSIFT_TEST_SEED", "0"))

TAGS = (
    "div div div p p span span b a font center h1 big li td button pre section details summary "
    "marquee option caption object svg textarea mark label x-y"
).split()
ATTRIBUTES = [
    *("class=a", "class=b", 'class="a b"', "class=A", "id=i", "hidden", "href=http://a.test/"),
    *("color=white", "color=#FFF", "color=fff", "bgcolor=black", "bgcolor=white", "bgcolor=#000"),
    *("size=3", "data-x=1", "text=white", "open"),
]
HIDING = [
    *("display:none", "DISPLAY : NONE", "display:none!important", "d\\69splay:n\\6f ne"),
    *("visibility:hidden", "visibility:collapse", "opacity:0", "opacity:1%", "font-size:0"),
    *("font-size:1px", "font-size:.1em", "font-size:5%", "font:0/0 a", "color:#fff", "color:white"),
    *("color:transparent", "color:rgb(255 255 255)", "background:#000", "background-color:black"),
    *("height:0;overflow:hidden", "max-height:0;overflow:hidden", "width:0;overflow:hidden"),
    *(
        "position:absolute;left:-9999px",
        "left:-9999px",
        "margin-left:-9999px",
        "transform:scale(0)",
    ),
    *("position:absolute;clip:rect(0,0,0,0)", "clip:rect(0,0,0,0)", "clip-path:inset(50%)"),
]
SHOWING = [
    *("display:block", "display:inline", "display:block!important", "display:contents"),
    *("display:table-cell", "display:revert", "visibility:visible", "opacity:1", "opacity:calc(1)"),
    *("font-size:14px", "font-size:2000%", "font-size:large", "font:14px a", "font-size:1rem"),
    *("color:#000", "color:red", "color:initial", "color:inherit", "color:var(--c,red)"),
    *("background:#fff", "background:none", "background:red", "all:initial", "min-height:40px"),
    *("padding:30px", "overflow:visible", "overflow-y:visible", "position:static", "height:auto"),
    *("position:absolute", "margin-left:9999px", "transform:none", "-webkit-text-fill-color:red"),
]
MISLEADING = [
    *("font-family:'a;display:none;b'", 'content:"\\";display:none;"', "x:(;display:none;)"),
    *("/*;display:none;*/", "display:no/**/ne", "display:none x", "display:\xa0none", "color:fff"),
    *(
        "font-size:0bogus",
        "font-size:-1px",
        "font-size:1",
        "font:0",
        "opacity:0px",
        "x:{;opacity:0;}",
    ),
    *("x:url(a;display:none;b)", "x:'\n", "x:url(/*)", "--x:display:none", "display:none!ie"),
    *("color:hsl(0,1e999%,50%)", "*display:none", "x:[;display:none;]", "x:\\;display:none"),
]
SELECTORS = [
    *(
        "p",
        "div",
        "span",
        ".a",
        ".a",
        ".b",
        ".a.b",
        "#i",
        "*",
        "div p",
        ".a > *",
        ".a + *",
        "p ~ *",
    ),
    *("[data-x]", "[class='a']", ":not(.a)", "p:first-child", ":is(#i, p)", ":where(.a)", "body"),
    *(".a:hover", "p::before", "p::first-line", ".a, :bogus", ".a,", ".1a, .b", "div:has(> p)"),
    *(".\\61", "p/**/.a", "x;.a", ":nth-child(2)", "style, head", "[data-x=1], .a", "html"),
]
WRAPPERS = [
    *["%s"] * 8,
    *("@media print{%s}", "@media screen{%s}", "@media (min-width:100px){%s}", "@layer x{%s}"),
    *("@media (max-width:100px){%s}", "@supports (color:red){%s}", "@bogus{%s}", "/*%s*/", "}%s"),
    *("div{%s}", "@media not print{%s}", "<!--%s-->", "@import x;%s"),
]
SHEETS = [
    "",
    "",
    "",
    "",
    " media=print",
    " media=screen",
    " type=text/x",
    ' media="(min-width:1px)"',
]

# A word is shown if it is drawn legibly, and is the topmost thing at its own place on the page.
HARNESS = """<!doctype html><meta charset=utf-8><pre id=out></pre><script>
const pages = %s, results = [];
const rgb = text => (text.match(/[\\d.]+/g) || []).map(Number);
function isShown(node, range, page) {
  const view = page.defaultView, style = view.getComputedStyle(node.parentElement);
  const box = range.getBoundingClientRect();
  if (box.height < 6 || box.width < 6) return false;
  const under = page.elementsFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  let holder = node.parentElement, opacity = 1;
  while (view.getComputedStyle(holder).display == "contents") holder = holder.parentElement;
  if (under[0] != holder && under[0] != node.parentElement) return false;
  if (style.visibility != "visible") return false;
  for (let each = holder; each; each = each.parentElement) {
    const own = view.getComputedStyle(each);
    if (own.display != "contents") opacity *= own.opacity;
  }
  const papers = [...under, page.body].map(e => rgb(view.getComputedStyle(e).backgroundColor));
  const paper = papers.find(colour => colour[3] !== 0) || [255, 255, 255];
  const ink = rgb(style.webkitTextFillColor);
  const contrast = [0, 1, 2].reduce((sum, at) => sum + Math.abs(ink[at] - paper[at]), 0);
  return opacity > 0.1 && ink[3] !== 0 && contrast > 60;
}
for (const source of pages) {
  const frame = document.body.appendChild(document.createElement("iframe"));
  frame.style = "width:800px;height:3000px";
  const page = frame.contentDocument, words = [];
  page.open(); page.write(source); page.close();
  const walker = page.createTreeWalker(page, NodeFilter.SHOW_TEXT);
  for (let node; node = walker.nextNode();)
    for (const word of node.data.matchAll(/w\\d+w/g)) {
      const range = page.createRange();
      range.setStart(node, word.index); range.setEnd(node, word.index + word[0].length);
      if (isShown(node, range, page)) words.push(word[0]);
    }
  results.push(words);
  frame.remove();
}
out.textContent = JSON.stringify(results);
</script>"""


def generated_page(chance):
    numbers = iter(range(10**6))

    def declarations():
        kinds = chance.choices([HIDING, SHOWING, MISLEADING], [4, 5, 2], k=chance.randint(1, 3))
        return ";".join(map(chance.choice, kinds))

    def element(depth):
        tag = chance.choice(TAGS)
        attributes = chance.sample(ATTRIBUTES, chance.randint(0, 2))
        attributes += [f'style="{html.escape(declarations())}"'] * (chance.random() < 0.5)
        inside = "".join(element(depth + 1) for _ in range(chance.randint(0, max(3 - depth, 0))))
        whole = f"<{tag} {' '.join(attributes)}>w{next(numbers)}w {inside}</{tag}>"
        return (
            f"<table>{whole}</table>" if tag in ("td", "caption") else f"{whole} w{next(numbers)}w "
        )

    def sheet():
        rules = (
            chance.choice(WRAPPERS) % f"{chance.choice(SELECTORS)}{{{declarations()}}}"
            for _ in range(chance.randint(1, 3))
        )
        around = chance.choice(["%s"] * 12 + ["<template>%s</template>", "<svg>%s</svg>"])
        return around % f"<style{chance.choice(SHEETS)}>{''.join(rules)}</style>"

    start = chance.choice(["", "<!doctype html>"])
    return start + "".join(sheet() for _ in range(chance.randint(0, 2))) + element(0) + element(0)


def shown_by_chromium(pages, folder):
    harness = folder / "harness.html"
    harness.write_text(HARNESS % json.dumps(pages).replace("<", "\\u003c"))
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    assert browser, "these tests need Chromium"
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --dump-dom"
    ).split()
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    done = subprocess.run([browser, *flags, harness.as_uri()], capture_output=True, timeout=600)
    return json.loads(re.search(r'<pre id="out">(.*?)</pre>', done.stdout.decode())[1])


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    """Each page, the words that Chromium shows, and those that are read."""
    chance = random.Random(SEED)
    pages = [generated_page(chance) for _ in range(PAGES)]
    shown = shown_by_chromium(pages, tmp_path_factory.mktemp("chromium"))
    read = [set(re.findall(r"w\d+w", render(page).text)) for page in pages]
    return list(zip(pages, map(set, shown), read, strict=True))


def test_no_word_that_chromium_shows_is_missing(compared):
    assert sum(len(shown) for _, shown, _ in compared) > 5 * PAGES
    missing = [(page, shown - read) for page, shown, read in compared if shown - read]
    assert sorted(missing, key=lambda pair: len(pair[0])) == []


def test_much_of_what_chromium_hides_is_left_out(compared):
    hidden = [(set(re.findall(r"w\d+w", page)) - shown, read) for page, shown, read in compared]
    left_out = sum(len(words - read) for words, read in hidden)
    assert left_out > sum(len(words) for words, _ in hidden) / 3
