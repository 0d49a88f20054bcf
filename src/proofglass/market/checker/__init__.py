"""Recomputes a market run from its inputs. Prices and purchases are found again by separate code."""

from proofglass.core.run import Run
from proofglass.core.verification import Refuted, Verifier
from proofglass.market.checker.choices import REFEREE
from proofglass.market.checker.comparing import compare
from proofglass.market.checker.valuations import check_validate, check_value
from proofglass.market.pricing import buying, rounds, sheet
from proofglass.market.pricing.market import Market, read_market
from proofglass.market.runs import Valuation
from proofglass.market.simulation.simulating import Scenario, play


def check(run: Run, verifier: Verifier) -> None:
    settings = run.settings
    match run.task:
        case "value":
            check_value(run, verifier)
        case "validate":
            check_validate(run, verifier)
        case "price":
            market = _market(run, verifier)
            outcome = rounds.settle(market, settings["rounds"], REFEREE)
            compare(run, verifier, sheet.describe(market, outcome), exact=True)
        case "buy":
            valuation = _valuation(run, verifier)
            quotes = buying.read_quotes(
                verifier.input("quotes"), settings["budget"], valuation, settings["worth"]
            )
            compare(run, verifier, buying.decide(quotes, settings["draws"], run.seed, REFEREE), exact=False)
        case "simulate":
            given = _market(run, verifier) if run.inputs else None
            compare(run, verifier, play(given, Scenario(**settings), run.seed, REFEREE), exact=False)
        case _:
            raise Refuted(f'There is no market command "{run.task}".')


def _valuation(run: Run, verifier: Verifier) -> Valuation | None:
    return Valuation.read(verifier.input("valuation")) if "valuation" in run.inputs else None


def _market(run: Run, verifier: Verifier) -> Market:
    values = _valuation(run, verifier) or verifier.input("values")
    sellers, bundles = (
        verifier.input(name) if name in run.inputs else None for name in ("sellers", "bundles")
    )
    return read_market(values, verifier.input("buyers"), sellers, run.settings.get("wage"), bundles)
