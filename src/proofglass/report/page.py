"""Assemble the page: templates, styles, the script, and a policy that lets nothing else run or load."""

import base64
import hashlib
import itertools
import json
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from proofglass.core.blocks import CaseBook, Exchanges, Rows, Section
from proofglass.core.claims import mark_of
from proofglass.core.errors import InputError, counted, suggest
from proofglass.core.paths import hide_folders
from proofglass.core.record import REPORT
from proofglass.core.run import Run
from proofglass.report import casebook, charts, exchanges, gauges, graph, rows, shading, wording


def render(run: Run) -> str:
    """Return the run's report as one self-contained HTML page."""
    page = _fill(
        "run.html",
        run.title,
        run.sections,
        run.table_path,
        run.seed,
        run.command,
        run=run,
        row_counts={name: rows.row_count(run.table_path(name)) for name in run.table_names},
        files={name: digest for name, digest in run.files.items() if name != REPORT},
    )
    return hide_folders(run, page, spell=escape)


def render_page(title: str, sections: Sequence[Section], *, tables: Mapping[str, Path] | None = None) -> str:
    """Return sections as a page with the report's look. `tables` gives `Rows` blocks their Parquet files."""
    paths = tables or {}

    def table_path(name: str) -> Path:
        if name not in paths:
            raise InputError("tables", "", f'there is no table "{name}"', suggest(name, paths))
        return paths[name]

    return _fill("page.html", title, sections, table_path, 0, "")


def _fill(
    template: str,
    title: str,
    sections: Sequence[Section],
    table_path: Callable[[str], Path],
    seed: int,
    command: str,
    **more: Any,
) -> str:
    def excerpt(block: Rows) -> rows.RowExcerpt:
        return rows.excerpt(block, table_path(block.table), seed)

    def book(block: CaseBook) -> tuple[dict[str, Any], str]:
        return casebook.book_data(block, table_path(block.table)), casebook.command_for_one(block, command)

    def exchange_data(block: Exchanges) -> dict[str, Any]:
        return exchanges.exchange_data(block, table_path(block.table))

    ids = (f"figure-{number}" for number in itertools.count(1))
    page = _environment().get_template(template)
    return page.render(
        title=title,
        sections=sections,
        excerpt=excerpt,
        book=book,
        exchange_data=exchange_data,
        next_id=ids.__next__,
        **more,
    )


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    style = _asset("page.css") + _asset("blocks.css") + _asset("cases.css")
    script = _asset("page.js") + _asset("exchanges.js") + _asset("cases.js")
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    environment.filters.update(show=wording.show, count=counted, exact=_exact)
    environment.tests.update(figure=wording.is_number, word=wording.is_word)
    environment.globals.update(
        style=Markup(style), script=Markup(script), policy=content_policy(style, script)
    )
    environment.globals.update(charts=charts, shading=shading, lay_out=graph.lay_out, span=wording.span)
    environment.globals.update(written=rows.written, case_data=rows.case_data, measure=wording.measure)
    environment.globals.update(mark_of=mark_of, place_gauge=gauges.place)
    return environment


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def content_policy(style: str, script: str) -> str:
    """Return a Content-Security-Policy that allows this inline style and script, and loads nothing."""
    return (
        f"default-src 'none'; img-src data:; style-src {_source(style)}; script-src {_source(script)}; "
        "base-uri 'none'; form-action 'none'"
    )


def _source(text: str) -> str:
    """Name an inline script or stylesheet by its hash, as a Content-Security-Policy does."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _exact(setting: Any) -> str:
    """Write a setting unrounded, since someone may type it in again."""
    return setting if isinstance(setting, str) else json.dumps(setting, ensure_ascii=False)
