"""Re-check a blind study from its key and its ratings."""

from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.verification import Verifier
from proofglass.features.findings.study import of_study
from proofglass.features.inputs.ratings import read_ratings, read_study


def check_study(run: Run, verifier: Verifier) -> None:
    tables = [read_ratings(verifier.input(name)) for name in run.inputs if name != "key"]
    key = read_table(verifier.input("key"))
    verifier.compare(of_study(read_study(key, run.settings["coders"], run.settings["study"], tables)))
