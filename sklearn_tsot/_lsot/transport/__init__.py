"""Optimal transport (OT): exact plans, and the OT estimator of ``debias=False``.

In a plan, a *target* is a row of `y`, and its *source* is the row of `X` matched to it.
"The paper" is B. Tsakam-Sotché, "Least Squares-Optimal Transport (LS-OT) Regression
for varying time delays", 2024.
"""
