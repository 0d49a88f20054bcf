"""The words of a piece of HTML, as a browser shows them."""

from html.parser import HTMLParser

_HIDDEN = ("script", "style")
_INLINE = ("a", "b", "i", "em", "strong", "span", "code")


def without_markup(html: str) -> str:
    page = _PageText()
    # A browser reads "<![" as the start of a comment, where the parser can fail on it.
    page.feed(html.replace("<![", "<! ["))
    page.close()
    return "".join(page.parts)


class _PageText(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self._hidden = tag in _HIDDEN
        if tag not in _INLINE:
            self.parts.append(" ")

    def handle_endtag(self, tag: str) -> None:
        self.handle_starttag("" if tag in _HIDDEN else tag, ())

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.parts.append(data)
