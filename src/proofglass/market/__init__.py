"""Value training data, and price it so that its makers stay. docs/market.md is the manual."""

from proofglass.market.pricing.buying import buy
from proofglass.market.pricing.selling import price
from proofglass.market.simulation.simulating import simulate
from proofglass.market.valuation.setup import Setup
from proofglass.market.valuation.validating import validate
from proofglass.market.valuation.valuing import value

__all__ = ["Setup", "buy", "price", "simulate", "validate", "value"]
