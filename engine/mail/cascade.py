"""Gives each element of a page its own style, from attributes, style sheets and `style`."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import methodcaller

from turbohtml import Document, Element

from postsift.engine.mail import css
from postsift.engine.mail.budget import Budget, TooCostly
from postsift.engine.mail.colours import attribute_as_css
from postsift.engine.mail.css_tokens import plain
from postsift.engine.mail.sheets import Block, Selector, parse_selectors, parse_sheet

_PRESENTED = "[bgcolor],[background],[hidden],font[color],font[size],body[text],bdo"
_BOX = re.compile(r"height|width|padding|overflow|left|top|margin|clip|transform|position", re.I)
_STYLE = methodcaller("attr", "style")
_TAKE_BGCOLOR = frozenset("body table thead tbody tfoot tr td th".split())
_COMBINATOR = re.compile(r"[ >+~(]")
_TEST = re.compile(r"[\w*-]+")
_FEW_TESTS = 4
_TESTS_ON_ELEMENTS = 60_000
_FEW_STYLES = 100
_LARGE_PAGE = 100_000
# A selector that looks at ancestors reads their attributes again for each element below them.
_CROWDED = "//*[*][count(@*) > 200 or @*[string-length() > 20000]]"


class Cascade:
    def __init__(self, page: Document, size: int, budget: Budget) -> None:
        self.page = page
        self.budget = budget
        self._size = size
        self._matches: dict[str, list[Element]] = {}
        self._blocks: list[Block] = []
        for sheet in page.select("style"):
            budget.check_css_time()
            self._blocks += parse_sheet(sheet.text, _media(sheet), budget)
        self._bearing = [block for block in self._blocks if block.style is not css.PLAIN]
        # Only the elements whose style says anything.
        self.styles = self._read_styles()

    def at_times(self, does: Callable[[css.Style], object]) -> set[Element]:
        """The elements that match a rule which holds only at times, and `does` something."""
        rules = self._rules(block for block in self._bearing if does(block.style))
        selectors = {s.text for s, block in rules if not (s.specificity and block.always_holds)}
        return {element for selector in selectors for element in self._select(selector)}

    def box(self, element: Element) -> tuple[dict[str, str], bool]:
        """All of an element's declarations, and whether they are the same at all times."""
        rules = [rule for rule in self._box_rules if element in self._select(rule[0].text)]
        texts = [block.declarations for _, block in _certain_in_order(rules)]
        values = css.all_values(";".join([*texts, plain(element.attr("style") or "", self.budget)]))
        return values, len(texts) == len(rules)

    @cached_property
    def _box_rules(self) -> list[tuple[Selector, Block]]:
        return list(self._rules(b for b in self._blocks if _BOX.search(b.declarations)))

    @cached_property
    def _classes(self) -> set[str]:
        names = self.page.xpath("//@class")
        assert isinstance(names, list)
        return set(" ".join(map(str, set(names))).lower().split())

    @cached_property
    def _is_crowded(self) -> bool:
        return bool(self.page.xpath(_CROWDED))

    def _rules(self, blocks: Iterable[Block]) -> Iterator[tuple[Selector, Block]]:
        """Each selector of the blocks that could match something here."""
        for block in blocks:
            self.budget.check_css_time()
            for selector in parse_selectors(block.selectors):
                if not selector.classes or selector.classes <= self._classes:
                    yield selector, block

    def _select(self, selector: str) -> list[Element]:
        self.budget.check_css_time()
        if selector in self._matches:
            return self._matches[selector]
        if _COMBINATOR.search(selector):
            self._refuse_long_search(selector)
        found = self._matches[selector] = self.page.select(selector)
        return found

    def _refuse_long_search(self, selector: str) -> None:
        """No clock can stop the library, which may try each test on every element's ancestors."""
        if self._size > _LARGE_PAGE and self._is_crowded:
            raise TooCostly("an element has over 200 attributes, or one of 20000 characters")
        tests = len(_TEST.findall(selector))
        if tests > _FEW_TESTS and tests * len(self._select("*")) > _TESTS_ON_ELEMENTS:
            raise TooCostly(f"a selector has {tests} parts, too many for a page of this size")

    def _read_styles(self) -> dict[Element, css.Style]:
        elements = self.page.select("[style]")
        texts = list(map(_STYLE, elements))
        distinct = set(texts)
        self.budget.spend_css(sum(map(len, distinct)))
        inline = {
            text: (len(text) <= css.SHORT_CHARS and css.parse_short_style(text))
            or css.parse_style(plain(text, self.budget))
            for text in (distinct if len(distinct) < _FEW_STYLES else self._timed(distinct))
        }
        pairs = zip(elements, map(inline.__getitem__, texts), strict=True)
        styles = {element: style for element, style in pairs if style is not css.PLAIN}
        for element, declarations in self._declarations().items():
            if element in styles:
                declarations = f"{declarations};{self._plain(_STYLE(element))}"
            self.budget.check_css_time()
            styles[element] = css.parse_style(declarations)
        return styles

    def _timed(self, texts: Iterable[str]) -> Iterator[str]:
        for text in texts:
            self.budget.check_css_time()
            yield text

    def _plain(self, text: str) -> str:
        is_plain = len(text) <= css.SHORT_CHARS and css.parse_short_style(text)
        return text if is_plain else plain(text, self.budget)

    def _declarations(self) -> dict[Element, str]:
        """What attributes and sheets say of each element, in rising order of precedence."""
        found = {element: _presentation(element) for element in self.page.select(_PRESENTED)}
        rules = self._rules(block for block in self._bearing if block.always_holds)
        for selector, block in _certain_in_order(rules):
            elements = self._select(selector.text)
            self.budget.spend_css(len(elements) * (len(block.declarations) + 16) // 16)
            for element in elements:
                found[element] = f"{found.get(element, '')};{block.declarations}"
        return found


def _certain_in_order(rules: Iterable[tuple[Selector, Block]]) -> list[tuple[Selector, Block]]:
    certain = [rule for rule in rules if rule[0].specificity and rule[1].always_holds]
    return sorted(certain, key=lambda rule: rule[0].specificity or ())


def _media(sheet: Element) -> str | None:
    is_css = (sheet.attr("type") or "text/css").lower() == "text/css"
    is_optional = sheet.attr("title") or sheet.closest("noscript,math") or "disabled" in sheet.attrs
    return (sheet.attr("media") or "") if is_css and not is_optional else None


def _presentation(element: Element) -> str:
    """The old attributes as declarations. Each has an effect only on some elements."""
    tag, attribute = element.tag, element.attr
    declarations = ""
    if colour := attribute("bgcolor"):
        declarations = (
            f"background-color:{attribute_as_css(colour) if tag in _TAKE_BGCOLOR else '?'}"
        )
    if attribute("background"):
        declarations += ";background-image:?"
    if attribute("hidden") is not None and tag != "marquee" and element.namespace.value == "html":
        declarations += ";display:none" if attribute("hidden") != "until-found" else ""
    if tag in ("font", "body") and (colour := attribute("color" if tag == "font" else "text")):
        declarations += f";color:{attribute_as_css(colour)}"
    if tag == "font" and attribute("size"):
        declarations += ";font-size:16px"
    return declarations + ";unicode-bidi:bidi-override" if tag == "bdo" else declarations
