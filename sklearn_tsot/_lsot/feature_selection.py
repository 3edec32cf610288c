"""A guard against selectors that pair `coef_` with the columns by position."""

import inspect


def check_not_in_selector(role: str) -> None:
    """Raise if RFE or SelectFromModel is fitting a model with a `role` column.

    That column has no coefficient, so they would silently keep the wrong columns. They
    offer an estimator no hook, hence the search of the call stack.
    """
    caller = inspect.currentframe()
    while caller := caller and caller.f_back:
        if caller.f_globals.get("__name__", "").startswith("sklearn.feature_selection"):
            selector = caller.f_locals.get("self")
            if getattr(selector, "importance_getter", None) == "auto":
                raise ValueError(
                    f"{type(selector).__name__} needs a coefficient for each column of "
                    f"X, but {role} has none. Leave that column out: sort the rows by "
                    "time or, for SelectFromModel, keep the times in a pandas index."
                )
