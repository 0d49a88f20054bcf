"""A run as one offline HTML page."""

from proofglass.report.page import render, render_page

__all__ = ["render", "render_page"]
