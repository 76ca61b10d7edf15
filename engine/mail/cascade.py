"""Gives each element of a page its own style, from attributes, style sheets and `style`."""

from collections.abc import Callable
from functools import cached_property

from turbohtml import Document, Element

from postsift.engine.mail import css
from postsift.engine.mail.budget import Budget, Result, TooCostly
from postsift.engine.mail.colours import attribute_as_css
from postsift.engine.mail.css_tokens import plain
from postsift.engine.mail.sheets import Rule, parse_sheet

_PRESENTED = "[bgcolor],[background],[hidden],font,body[text],bdo"
_TAKE_BGCOLOR = frozenset("body table thead tbody tfoot tr td th".split())
_LARGE_PAGE = 100_000
# A selector that looks at ancestors reads their attributes again for each element below them.
_CROWDED = "//*[*][count(@*) > 200 or @*[string-length() > 20000]]"
_BETWEEN_CHECKS = 64


class Cascade:
    def __init__(self, page: Document, size: int, budget: Budget) -> None:
        self.page = page
        self.budget = budget
        self._size = size
        self._matches: dict[str, list[Element]] = {}
        # Each element's declarations, in rising order of precedence.
        self._declarations: dict[Element, str] = {}
        self.rules = self._read_sheets()
        self._read_attributes()
        self._apply([rule for rule in self.rules if rule.specificity and rule.style != css.PLAIN])
        # Only the elements whose style says anything.
        self.styles = self._read_styles()

    def at_times(self, does: Callable[[Rule], object]) -> set[Element]:
        """The elements that match a rule which holds only at times, and `does` something."""
        rules = (rule for rule in self.rules if not rule.specificity and does(rule))
        return {element for rule in rules for element in self.select(rule.selector)}

    def box(self, element: Element) -> tuple[dict[str, str], bool]:
        """All of an element's declarations, and whether they are the same at all times."""
        rules = [rule for rule in self.rules if self._applies(rule, element)]
        certain = sorted((r for r in rules if r.specificity), key=_precedence)
        inline = plain(element.attr("style") or "", self.budget)
        values = css.all_values(";".join([*(rule.declarations for rule in certain), inline]))
        # A rule for `*` is mostly a reset, and is taken for one.
        return values, all(rule.specificity or rule.selector == "*" for rule in rules)

    def select(self, selector: str) -> list[Element]:
        self.budget.check_css_time()
        if selector not in self._matches:
            if self._size > _LARGE_PAGE and self._is_crowded and " " in selector:
                raise TooCostly("an element has over 200 attributes, or one of 20000 characters")
            self._matches[selector] = self.page.select(selector)
        return self._matches[selector]

    @cached_property
    def _is_crowded(self) -> bool:
        return bool(self.page.xpath(_CROWDED))

    def _applies(self, rule: Rule, element: Element) -> bool:
        self.budget.check_css_time()
        return element.matches(rule.selector)

    def _read_sheets(self) -> list[Rule]:
        rules = []
        for sheet in self.page.select("style"):
            self.budget.check_css_time()
            text = plain(sheet.text, self.budget, is_sheet=True)
            self.budget.spend_css(len(text))
            rules += parse_sheet(text, _media(sheet))
        if not rules:
            return rules
        names = self.page.xpath("//@class")
        assert isinstance(names, list)
        classes = set(" ".join(map(str, set(names))).lower().split())
        return [rule for rule in rules if rule.classes <= classes]

    def _read_attributes(self) -> None:
        for element in self.page.select(_PRESENTED):
            self._declarations[element] = _presentation(element)

    def _apply(self, rules: list[Rule]) -> None:
        declarations = self._declarations
        for rule in sorted(rules, key=_precedence):
            elements = self.select(rule.selector)
            self.budget.spend_css(len(elements) * len(rule.declarations) // 8)
            for element in elements:
                declarations[element] = f"{declarations.get(element, '')};{rule.declarations}"

    def _read_styles(self) -> dict[Element, css.Style]:
        inline = {element: element.attr("style") or "" for element in self.page.select("[style]")}
        plain_texts = self._for_each(set(inline.values()), lambda text: plain(text, self.budget))
        texts = dict(zip(inline, map(plain_texts.__getitem__, inline.values()), strict=True))
        for element, before in self._declarations.items():
            texts[element] = f"{before};{texts.get(element, '')}"
        distinct = set(texts.values())
        self.budget.spend_css(sum(map(len, distinct)))
        styles = self._for_each(distinct, css.parse_style)
        return {e: style for e, text in texts.items() if (style := styles[text]) is not css.PLAIN}

    def _for_each(self, texts: set[str], read: Callable[[str], Result]) -> dict[str, Result]:
        results = {}
        for count, text in enumerate(texts, 1):
            if count % _BETWEEN_CHECKS == 0:
                self.budget.check_css_time()
            results[text] = read(text)
        return results


def _precedence(rule: Rule) -> tuple[int, ...]:
    return rule.specificity or ()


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
    if attribute("hidden") is not None and element.namespace.value == "html":
        declarations += ";display:none" if attribute("hidden") != "until-found" else ""
    if tag in ("font", "body") and (colour := attribute("color" if tag == "font" else "text")):
        declarations += f";color:{attribute_as_css(colour)}"
    if tag == "font" and attribute("size"):
        declarations += ";font-size:16px"
    return declarations + ";unicode-bidi:bidi-override" if tag == "bdo" else declarations
