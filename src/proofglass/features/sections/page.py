"""The offline page of features."""

from importlib.resources import files

from jinja2 import Environment
from markupsafe import Markup

from proofglass.features.model.evidence import Catalogue
from proofglass.report.page import content_policy


def feature_page(title: str, catalogue: Catalogue) -> str:
    folder = files("proofglass.features") / "page"
    own = "blind.js" if catalogue.settings.blind else "browse.js"
    template, style, *scripts = (
        (folder / name).read_text(encoding="utf-8") for name in ("browse.html", "browse.css", "page.js", own)
    )
    script = "".join(scripts)
    page = Environment(autoescape=True).from_string(template)
    return page.render(
        title=title,
        blind=catalogue.settings.blind,
        omissions=catalogue.omissions,
        policy=content_policy(style, script),
        style=Markup(style),
        script=Markup(script),
        data=Markup(catalogue.data),
    )
