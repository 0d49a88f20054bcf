"""statsmodels' results, against their own predictions."""

import numpy as np
import pytest

import proofglass
from proofglass import InputError, gam

sm = pytest.importorskip("statsmodels.api")
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def data(loans):
    years = np.random.default_rng(0).uniform(0.5, 2, len(loans))
    return loans.fillna({"debt": 9}).assign(
        bad=(loans.status == "bad").astype(int),
        grade=loans.age // 20,
        band=np.digitize(loans.risk, [-0.5, 1.5]),
        years=years,
        claims=np.random.default_rng(1).poisson(np.exp(loans.risk / 4) * years),
    )


def predicted(model, rows, **decision):
    run = gam.explain(model, rows, **decision)
    assert proofglass.verify(run).ok
    table = run.table("rows")
    if "probability" not in table:
        return table.prediction.to_numpy()
    return np.where(table.prediction == "0", 1 - table.probability, table.probability)


@pytest.mark.parametrize("link", ["Logit", "Probit", "CLogLog"])
@pytest.mark.parametrize("form", ["frame", "array", "formula"])
def test_a_model_of_a_yes_or_no_gives_its_probabilities_and_decides_at_a_cutoff(link, form, data):
    family, columns = (
        sm.families.Binomial(getattr(sm.families.links, link)()),
        data[["income", "age", "debt"]],
    )
    kind, options = (sm.GLM, {"family": family}) if link == "CLogLog" else (getattr(sm, link), {})
    if form == "formula":
        given = rows = data
        source = kind.from_formula(
            "bad ~ income + I(debt ** 2) + center(age) + region + C(grade)", data, **options
        )
    else:
        given = sm.add_constant(columns if form == "frame" else columns.to_numpy())
        source, rows = (
            kind(data.bad.to_numpy(), given, **options),
            columns if form == "frame" else columns.to_numpy(),
        )
    results = source.fit(disp=0)
    model, theirs = gam.import_model(results, given), np.asarray(results.predict(given[:30]))
    assert predicted(model, rows[:30]) == pytest.approx(theirs, abs=1e-9)
    for cutoff, options in ((0.5, {}), (0.2, {"cutoff": 0.2})):
        assert list(gam.explain(model, rows[:30], adverse=1, **options).table("rows").adverse) == list(
            theirs > cutoff
        )


def test_counts_with_an_exposure_amounts_and_classes(data):
    counts = sm.GLM.from_formula(
        "claims ~ income + region", data, family=sm.families.Poisson(), exposure=data.years
    ).fit()
    with pytest.raises(InputError, match="fitted with an exposure"):
        gam.import_model(counts, data)
    ours = predicted(gam.import_model(counts, data, exposure="years"), data[:9], threshold=1)
    assert ours == pytest.approx(counts.predict(data[:9], exposure=data.years[:9]))
    amounts = sm.OLS(data.risk, data[["income", "debt"]]).fit()
    assert predicted(gam.import_model(amounts, data), data[:9], threshold=1) == pytest.approx(
        amounts.fittedvalues[:9]
    )
    classes = sm.MNLogit.from_formula("band ~ income + C(region)", data).fit(disp=0)
    rows = gam.explain(gam.import_model(classes, data), data[:9]).table("rows")
    assert list(rows.prediction.astype(int)) == list(classes.predict(data[:9]).to_numpy().argmax(axis=1))


@pytest.mark.parametrize(
    ("formula", "message"),
    [("bad ~ income * age", "multiplies income by age"), ("bad ~ np.log(age)", "the term .np.log.age.")],
)
def test_a_formula_that_is_not_read_is_refused_by_name(formula, message, data):
    with pytest.raises(InputError, match=message):
        gam.import_model(sm.Logit.from_formula(formula, data).fit(disp=0), data)


def test_an_unfitted_model_and_an_unknown_link_are_refused(data):
    source = sm.GLM(data.years, sm.add_constant(data[["age"]]), family=sm.families.Gamma())
    with pytest.raises(InputError, match="what fit returns"):
        gam.import_model(source, data)
    with pytest.raises(InputError, match="the link InversePower"):
        gam.import_model(source.fit(), data)


def test_rows_that_the_fit_dropped_for_their_gaps_are_left_out(data, loans):
    given = data.assign(debt=loans.debt, region=data.region.mask(data.age > 65), unused=np.nan)
    results = sm.Logit.from_formula("bad ~ income + debt + region", given).fit(disp=0)
    model, whole = gam.import_model(results, given), given.dropna(subset=["debt", "region"])[:30]
    assert predicted(model, whole) == pytest.approx(results.predict(whole), abs=1e-9)
    complete = sm.Logit.from_formula("bad ~ income + debt", data).fit(disp=0)
    with pytest.raises(InputError, match="no score for a missing value") as refusal:
        gam.import_model(complete, given)
    assert "or missing" not in str(refusal.value)
