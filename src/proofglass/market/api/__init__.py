"""The commands of `market`."""

from proofglass.market.api.pricing import buy, price, simulate
from proofglass.market.api.valuing import validate, value

__all__ = ["buy", "price", "simulate", "validate", "value"]
