"""Checking `causal ask` of the user's own model: everything that follows from its stored outputs."""

from proofglass.causal import findings
from proofglass.causal.checker.graphs import check_verdicts, input_graph
from proofglass.causal.checker.independence import check_tests
from proofglass.causal.checker.models import categories_of, check_training, held_out
from proofglass.causal.inputs.cohort import Cohort, sample_of
from proofglass.causal.inputs.loading import load_model
from proofglass.causal.inputs.query import keys
from proofglass.causal.model.stored import MODEL_FILE, Independence
from proofglass.core.run import Run
from proofglass.core.tables import read_table
from proofglass.core.verification import Verifier


def check(run: Run, verifier: Verifier) -> None:
    settings, features, target = run.settings, run.settings["features"], run.settings["target"]
    graph, table = input_graph(verifier, features), read_table(verifier.input("data"))
    concepts = read_table(verifier.input("concepts")) if "concepts" in run.inputs else table
    cohort = Cohort.read(graph, concepts, features, settings["set"], settings["rows"])
    verdicts = check_verdicts(run, verifier, graph, [list(cohort.setting)], features)
    tests = [Independence(**row) for row in run.arrow("independences").to_pylist()]
    check_tests(verifier, graph, tests, cohort.concepts, cohort.values)
    without = None
    if target and verdicts.in_the_way:
        model = load_model(run.path(MODEL_FILE))
        sample = sample_of(graph, concepts, features, target, run.seed, categories_of(model))
        check_training(verifier, model, sample)
        kept = [name for name in sample.names if name not in verdicts.in_the_way]
        sets = [classifier.features for classifier in model.classifiers]
        verifier.require(sets == [kept, sample.names], "The classifiers do not read these features.")
        without = held_out(model, sample)
    outputs = read_table(verifier.input("outputs"))
    verifier.note(
        'This is taken on trust: the input "outputs" is what the model gave, which is not run again.'
    )
    answers = cohort.answers(
        verdicts,
        tests,
        {name: outputs.numbers(name) for name in outputs.columns},
        keys(table, cohort.rows, settings["id"]),
        target=target,
        label=settings["label"],
        min_support=settings["min_support"],
        without=without,
    )
    verifier.compare(
        findings.of_ask(answers), independent="interpretable independences in_the_way *_cost", tolerance=1e-6
    )
