"""What a mail client shows of an HTML part, what it hides, and where it leads."""

import re
from itertools import islice

from turbohtml import Comment, Document, Element, Node, parse

from postsift.engine.mail.budget import Budget, TooCostly
from postsift.engine.mail.cascade import Cascade
from postsift.engine.mail.crude import render_crudely
from postsift.engine.mail.css import Style
from postsift.engine.mail.layout import NOT_TEXT, lay_out, text_of
from postsift.engine.mail.limits import HTML_TAGS
from postsift.engine.mail.links import Link, link_to, links_in_text
from postsift.engine.mail.rendering import Rendering, joined
from postsift.engine.mail.visibility import Visibility

_FORMATTING = frozenset("a b big code em font i nobr s small strike strong tt u".split())
_COPIED_CHARS = 30_000_000
_FALLBACKS = frozenset("iframe noembed noframes template".split())
_LEADS_AWAY = frozenset("form base meta input button".split())
_TAGS_AND_SHEETS = re.compile(r"<(?:style[^<]*+<[^>]*+>?|[^>]*+>?)(?>\s*+<(?!style)[^>]*+>?)*+\s*+")
_FEW_CHARS = 100
_OFFICE_DATA = re.compile(r"<xml>.*?(?:</xml>|\Z)", re.DOTALL)
_REFRESH = re.compile(r"""[\d.\s]*+[;,]?\s*+(?:url\s*+=\s*+)?['"]?([^'"]*)""", re.IGNORECASE)
_GENERATED = re.compile(r"""content(?<![\w-]content)\s*+:\s*+(?:"([^"]{4,})"|'([^']{4,})')""")
_TAGS_A_PART = 40
_FEW_NODES = 20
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
    if written := links_in_text(shown.text, budget):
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
        if tree.select_one("frameset"):  # it displaces the body, but not in webmail
            return render_crudely(self.html, self.budget)
        self._refuse_copies()
        fallbacks = self._fallbacks()
        styles, hidden, doubtful = self.budget.attempt("css", self._styled, lambda: ({}, [], []))
        anchors = [e for e in tree.select("[href],svg a") if e.tag not in ("link", "base")]
        controls = list(tree.iter_elements(_LEADS_AWAY))
        for_outlook = self._for_outlook()
        generated = self._generated()
        self._take_out(hidden)
        links = self._labelled(anchors) + _other_links(controls) + fallbacks.links
        if for_outlook.links:
            targets = {link.target for link in links}
            links += [link for link in for_outlook.links if link.target not in targets]
        images = tree.select("img")
        lay_out(tree, styles)
        text = "\n".join([text_of(self.tree), *generated]).strip()
        hidden_text = " ".join([*self.hidden, fallbacks.text]).strip()
        certain = self._certain(text, doubtful)
        # Outlook blocks pictures at first, and shows their descriptions.
        described = [image.attr("alt") or "" for image in images if len(text) < _FEW_CHARS]
        in_outlook = " ".join([for_outlook.text, *described]).strip()
        return Rendering(text, hidden_text, links, len(images), certain, in_outlook)

    def _refuse_copies(self) -> None:
        """A parser reopens an unclosed formatting element, attributes and all, in each block."""
        elements = list(self.tree.iter_elements(_FORMATTING))
        if len(elements) * len(self.html) > _COPIED_CHARS:
            room = 2 * len(self.html)
            for element in elements:
                room -= sum([len(n) + len(element.attr(n) or "") for n in element.attrs])
                if room < 0 or len(elements) > 2 * HTML_TAGS:
                    raise TooCostly("its unclosed tags are reopened too often")

    def _fallbacks(self) -> Rendering:
        """Empties the elements whose content is shown only by clients that strip their tags."""
        pieces = []
        for element in reversed(list(self.tree.iter_elements(_FALLBACKS))):
            pieces.append(element.inner_html)
            element.replace_with(Element("span"))
        return render_crudely(" ".join(pieces), self.budget) if pieces else Rendering()

    def _styled(self) -> tuple[dict[Element, Style], list[Node], list[Node]]:
        cascade = Cascade(self.tree, len(self.html), self.budget)
        found = Visibility(cascade)
        return cascade.styles, found.hidden, found.doubtful

    def _take_out(self, nodes: list[Node]) -> None:
        for node in _innermost_first(self.tree, nodes):
            if isinstance(node, Element):
                node.remove("style,script")
                if node.tag not in NOT_TEXT:
                    self.hidden.append(node.text)
            else:
                self.hidden.append(node.text)
            node.extract()

    def _labelled(self, anchors: list[Element]) -> list[Link]:
        links, chars = [], _LABEL_CHARS
        self.budget.links -= len(anchors)
        for anchor in anchors:
            if target := anchor.attr("href") or anchor.attr("xlink:href"):
                label = anchor.text if chars > 0 else ""
                chars -= len(label)
                links.append(link_to(target, " ".join(label[:3000].split())[:300]))
        return links

    def _for_outlook(self) -> Rendering:
        """Classic Outlook shows what stands in conditional comments."""
        comments = self.tree.xpath("//comment()[contains(., '[if')]")
        assert isinstance(comments, list)
        inside = [c.data.partition("]>")[2] for c in comments if isinstance(c, Comment)]
        markup = _OFFICE_DATA.sub("", ">".join(inside))
        # Nearly all of them hold only a table around the layout, or a style sheet.
        if "href" not in markup.lower() and len(_TAGS_AND_SHEETS.sub("", markup)) < _FEW_CHARS:
            return Rendering()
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
        for node in _innermost_first(self.tree, doubtful):
            chars += len(node.text)
            node.extract()
        if chars <= _MUCH_DOUBT * len(text):
            return None
        certain = text_of(self.tree)
        return certain if len(certain) < (1 - _MUCH_DOUBT) * len(text) else None


def _innermost_first(tree: Document, nodes: list[Node]) -> list[Node]:
    """So that no text is copied more than a few times."""
    distinct = dict.fromkeys(nodes)
    if len(distinct) < _FEW_NODES:
        return list(distinct)[::-1]
    return list(filter(distinct.__contains__, tree.descendants))[::-1]


def _other_links(controls: list[Element]) -> list[Link]:
    """Where forms, `base` and a refresh lead."""
    links = []
    for element in controls:
        target = element.attr("action") or element.attr("formaction") or element.attr("href")
        if (element.attr("http-equiv") or "").lower() == "refresh":
            found = _REFRESH.match(element.attr("content") or "")
            target = found[1] if found else None
        if target and (link := link_to(target)).host:
            links.append(link)
    return links
