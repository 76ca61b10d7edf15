"""What a mail client shows of an HTML part, what it hides, and where it leads."""

import re
from itertools import islice

from turbohtml import Comment, Document, Element, Node, PlainText, Text, parse

from postsift.engine.mail.budget import Budget
from postsift.engine.mail.cascade import Cascade
from postsift.engine.mail.crude import render_crudely
from postsift.engine.mail.css import Style
from postsift.engine.mail.letters import END_OF_OVERRIDE, LEFT_TO_RIGHT, RIGHT_TO_LEFT
from postsift.engine.mail.limits import HTML_TAGS, TEXT_CHARS
from postsift.engine.mail.links import Link, link_to, links_in_text
from postsift.engine.mail.rendering import Rendering, joined, tidy
from postsift.engine.mail.visibility import Visibility

# The library lays out tables and numbers lists, and takes the others for inline elements.
_MADE_BLOCKS = frozenset(
    (
        "table td th caption ol ul pre listing xmp blockquote center form fieldset legend option "
        "textarea button"
    ).split()
)
_NOT_TEXT = frozenset("head title style script".split())
# Shown by clients that strip the tag, or do not know it.
_FALLBACKS = frozenset("iframe noembed noframes template".split())
_LEADS_AWAY = frozenset("form base meta input button".split())
_SHOW_NO_VALUE = ("hidden", "checkbox", "radio", "image", "password")
_SPECIAL = _MADE_BLOCKS | _FALLBACKS | _LEADS_AWAY | {"frameset"}
_TAGS_AND_SHEETS = re.compile(r"<(?:style[^<]*+<[^>]*+>?|[^>]*+>?)(?:\s*+<(?!style)[^>]*+>?)*+\s*+")
_FEW_CHARS = 100
_SPACES = re.compile("  +")
_OFFICE_DATA = re.compile(r"<xml>.*?(?:</xml>|\Z)", re.DOTALL)
_REFRESH = re.compile(r"""[\d.\s]*+[;,]?\s*+(?:url\s*+=\s*+)?['"]?([^'"]*)""", re.IGNORECASE)
_GENERATED = re.compile(r"""content(?<![\w-]content)\s*+:\s*+(?:"([^"]{4,})"|'([^']{4,})')""")
_PLAIN = PlainText(layout="strict", bullet="")
_TAGS_A_PART = 40
_LABEL_CHARS = 1_000_000
_MUCH_DOUBT = 1 / 4


def render(html: str, most_tags: int = HTML_TAGS) -> Rendering:
    return render_within(html, Budget(most_tags))


def render_within(html: str, budget: Budget) -> Rendering:
    """Building a tree can take time as the square of the tags. Past the budget, none is built."""
    tags = html.count("<")
    rest = ""
    if tags > budget.tags:
        rest = html.split("<", max(budget.tags, 0) + 1)[-1] if budget.tags > 0 else html
        cut = max(len(html) - len(rest) - 1, 0)
        html, rest = html[:cut], html[cut:]
    budget.tags -= max(tags, _TAGS_A_PART)
    pieces = [render_crudely(rest, budget)] if rest else []
    if html:
        careful = budget.attempt(
            "html", lambda: _Page(html, budget).render(), lambda: render_crudely(html, budget)
        )
        pieces.insert(0, careful)
    shown = joined(pieces)
    if written := links_in_text(shown.text, max(budget.links, 0)):
        budget.links -= len(written)
        # An anchor's label is not where it leads.
        labels = {word.rstrip(".,;:!?") for link in shown.links for word in link.shown.split()}
        known = labels | {link.target for link in shown.links}
        shown.links += [link for link in written if link.target not in known]
    return shown


class _Page:
    def __init__(self, html: str, budget: Budget) -> None:
        self.html = html
        self.budget = budget
        self.tree: Document = parse(html, positions=False, allow_declarative_shadow_roots=False)
        self.hidden: list[str] = []

    def render(self) -> Rendering:
        tree = self.tree
        styles, hidden, doubtful = self.budget.attempt("css", self._styled, lambda: ({}, [], []))
        anchors = [e for e in tree.select("[href],svg a") if e.tag not in ("link", "base")]
        anchors_and_targets = [(e, e.attr("href") or e.attr("xlink:href")) for e in anchors]
        for_outlook = self._for_outlook()
        special = list(tree.iter_elements(_SPECIAL))
        generated = self._generated()
        self._take_out(hidden)
        links = self._labelled(anchors_and_targets)
        self._follow_styles(styles)
        for element in special:
            if (tag := element.tag) == "frameset":  # it displaces the body, but not in webmail
                return render_crudely(self.html, self.budget)
            if tag in _LEADS_AWAY:
                links += _leads_away(element)
            if tag in _MADE_BLOCKS:
                element.tag = "div"
            elif tag == "input" and (element.attr("type") or "").lower() not in _SHOW_NO_VALUE:
                element.tag, element.text = "div", element.attr("value") or ""
            elif tag in _FALLBACKS:
                fallback = render_crudely(element.inner_html, self.budget)
                self.hidden.append(fallback.text)
                links += fallback.links
                element.extract()
        if for_outlook:
            targets = {link.target for link in links}
            links += [link for link in for_outlook.links if link.target not in targets]
        text = "\n".join([self._text(), *generated]).strip()
        images = len(tree.select("img"))
        hidden_text = " ".join(self.hidden)
        certain = self._certain(text, doubtful)
        return Rendering(
            text, hidden_text, links, images, certain, for_outlook.text if for_outlook else ""
        )

    def _text(self) -> str:
        text = self.tree.to_text(_PLAIN)
        if len(text) > TEXT_CHARS:
            return tidy(text)
        text = _SPACES.sub(" ", text.replace("\xa0", " "))
        return "\n".join(filter(None, map(str.strip, text.split("\n"))))

    def _styled(self) -> tuple[dict[Element, Style], list[Node], list[Node]]:
        cascade = Cascade(self.tree, len(self.html), self.budget)
        found = Visibility(cascade)
        return cascade.styles, found.hidden, found.doubtful

    def _take_out(self, nodes: list[Node]) -> None:
        # Innermost first where they nest, so that no text is copied twice.
        for node in _innermost_first(nodes):
            if isinstance(node, Element):
                node.remove("style,script")
                if node.tag not in _NOT_TEXT:
                    self.hidden.append(node.text)
            else:
                self.hidden.append(node.text)
            node.extract()

    def _labelled(self, anchors: list[tuple[Element, str | None]]) -> list[Link]:
        links, chars = [], _LABEL_CHARS
        self.budget.links -= len(anchors)
        for anchor, target in anchors:
            if target:
                label = anchor.text if chars > 0 else ""
                chars -= len(label)
                links.append(link_to(target, " ".join(label[:3000].split())[:300]))
        return links

    def _follow_styles(self, styles: dict[Element, Style]) -> None:
        """Makes the tree say what its styles say of line ends and of the order of letters."""
        for element, style in styles.items():
            if style.overrides_order:
                _mark_override(element, styles)
            if style.display and (tag := element.tag) != "img":
                if style.display in ("inline", "contents"):
                    element.tag = "span" if tag != "br" else tag
                elif style.display in ("block", "table") or tag in _NOT_TEXT:
                    element.tag = (
                        "div" if tag not in _FALLBACKS and style.display != "none" else tag
                    )

    def _for_outlook(self) -> Rendering | None:
        """Classic Outlook shows what stands in conditional comments."""
        comments = self.tree.xpath("//comment()[contains(., '[if')]")
        assert isinstance(comments, list)
        inside = [c.data.partition("]>")[2] for c in comments if isinstance(c, Comment)]
        markup = _OFFICE_DATA.sub("", ">".join(inside))
        # Nearly all of them hold only a table around the layout, or a style sheet.
        if "href" not in markup.lower() and len(_TAGS_AND_SHEETS.sub("", markup)) < _FEW_CHARS:
            return None
        return render_crudely(markup + ">", self.budget)

    def _generated(self) -> list[str]:
        """Words that style sheets put before and after elements."""
        sheets = " ".join([sheet.text for sheet in self.tree.select("style")])
        if ":before" not in sheets and ":after" not in sheets:
            return []
        found = (match[1] or match[2] for match in islice(_GENERATED.finditer(sheets), 1000))
        return [words for words in found if "\\" not in words]

    def _certain(self, text: str, doubtful: list[Node]) -> str | None:
        chars = 0
        for node in _innermost_first(doubtful):
            chars += len(node.text)
            node.extract()
        if chars <= _MUCH_DOUBT * len(text):
            return None
        certain = self._text()
        return certain if len(certain) < (1 - _MUCH_DOUBT) * len(text) else None


def _innermost_first(nodes: list[Node]) -> list[Node]:
    nodes = list(dict.fromkeys(nodes))
    if len(nodes) < _TAGS_A_PART:
        return nodes[::-1]
    return sorted(nodes, key=lambda node: -len(list(node.ancestors)))


def _mark_override(element: Element, styles: dict[Element, Style]) -> None:
    direction = None
    for each in islice((element, *islice(element.ancestors, 20)), 21):
        if isinstance(each, Element) and not direction:
            direction = (styles[each].direction if each in styles else None) or each.attr("dir")
    mark = RIGHT_TO_LEFT if (direction or "").lower() == "rtl" else LEFT_TO_RIGHT
    for child in element.children:
        if isinstance(child, Element) and child.tag == "br":
            child.insert_after(Text(mark))
    element.insert(0, Text(mark))
    element.append(Text(END_OF_OVERRIDE))


def _leads_away(element: Element) -> list[Link]:
    target = element.attr("action") or element.attr("formaction") or element.attr("href")
    if (element.attr("http-equiv") or "").lower() == "refresh":
        found = _REFRESH.match(element.attr("content") or "")
        target = found[1] if found else None
    link = link_to(target) if target else None
    return [link] if link and link.host else []
