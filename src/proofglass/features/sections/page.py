"""The offline page of features."""

from importlib.resources import files

from jinja2 import Environment
from markupsafe import Markup

from proofglass.features.model.evidence import Catalogue
from proofglass.report.page import content_policy


def feature_page(title: str, catalogue: Catalogue) -> str:
    folder = files("proofglass.features") / "page"
    template, style, script = (
        (folder / f"browse.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    page = Environment(autoescape=True).from_string(template)
    return page.render(
        title=title,
        blind=catalogue.settings.blind,
        policy=content_policy(style, script),
        style=Markup(style),
        script=Markup(script),
        data=Markup(catalogue.data),
    )
