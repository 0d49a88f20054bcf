"""Telling a library's own classes from subclasses that predict in some other way."""

from collections.abc import Collection

from proofglass.gam.inputs.sources.additive import unsupported

LIBRARIES = ("sklearn", "xgboost", "lightgbm", "pygam", "interpret")
_PREDICTING = ("predict", "predict_proba", "predict_mu", "decision_function", "transform")


def library_of(model: object) -> str | None:
    """Return the library whose class a model has, or extends."""
    packages = [kind.__module__.partition(".")[0] for kind in type(model).__mro__]
    return next((package for package in packages if package in LIBRARIES), None)


def known_kind(
    model: object, known: Collection[str] | None, methods: Collection[str] = _PREDICTING
) -> str | None:
    """Return the name of the library's class that a model has or extends, if it is known or `known` is None."""
    for kind in type(model).__mro__:
        if kind.__module__.partition(".")[0] in LIBRARIES:
            return kind.__name__ if known is None or kind.__name__ in known else None
        for method in sorted(vars(kind).keys() & set(methods)):
            raise unsupported(f"a {type(model).__name__}, which has a {method} of its own,")
    return None
