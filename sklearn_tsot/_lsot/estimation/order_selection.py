"""The search for the dead times, orders and baseline of a time-invariant model."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

import numpy as np

from sklearn_tsot._lsot.estimation.lag_scan import scan_lags, scan_signals
from sklearn_tsot._lsot.estimation.rational import (
    Candidate,
    LinearProblem,
    Structure,
    Term,
    find_default_lag,
    fit_structure,
)
from sklearn_tsot._lsot.estimation.seasons import add_seasons
from sklearn_tsot._lsot.estimation.settings import Settings
from sklearn_tsot._lsot.estimation.weighting import (
    compute_outlier_errors,
    replace_outliers,
    reweight_problem,
)

# The numbers of poles and of taps per signal, in order of increasing complexity.
ORDERS = (
    *((0, 1), (1, 1), (0, 2), (1, 2), (2, 1), (2, 2), (0, 4), (2, 3)),
    *((1, 4), (3, 4), (0, 8), (2, 8), (4, 5), (1, 16), (8, 9), (2, 32)),
)
# The search through ORDERS stops after this many without an improvement.
N_ORDERS_NO_CHANGE = 3
MIN_OBSERVATIONS_PER_COEFFICIENT = 5
MAX_EXTRA_PATHS = 3
# A drift needs a start whose time constant is at most this many steps.
MAX_FAST_TIME_CONSTANT = 16


class OrderSearch:
    """A greedy search by BIC among Box-Jenkins models. It retains all its candidates.

    On construction it has the `first_order` fits from a scan with and without
    prewhitening. `select_model` then finds `best`, and `unsimplified`, in which every
    signal still has the common poles.
    """

    has_feedback = False

    def __init__(self, problem: LinearProblem, settings: Settings) -> None:
        self.settings, self.candidates = settings, dict[Structure, Candidate]()
        self.raw_problem = self.problem = problem
        evidence, self.first_order = self._scan(problem)
        # Spikes are outliers only if the signals explain more without them.
        self.removes_outliers = True
        if (spikes := compute_outlier_errors(problem.y)).any():
            cleaned_evidence, fits = self._scan(replace(problem, y=problem.y - spikes))
            self.removes_outliers = cleaned_evidence >= evidence
            self.first_order = fits if self.removes_outliers else self.first_order
        self.best = min(self.first_order, key=lambda fit: fit.output_error)
        self._reweight_observations()

    def _reweight_observations(self) -> bool:
        """Update outliers and weights from `best`; return whether that changed much."""
        previous, fit = self.problem, self.best
        raw = replace(self.raw_problem, baseline=previous.baseline)
        # The weights converge quadratically, which matters only without noise.
        for _ in range(3):
            cleaned = replace_outliers(raw, fit) if self.removes_outliers else raw
            fit = fit.refit(reweight_problem(cleaned, fit))
        ratios = fit.problem.weight / previous.weight
        if self.candidates and ratios.min() > 1 / 2:
            return False
        self.problem, self.candidates = fit.problem, {}
        self.first_order = [each.refit(self.problem) for each in self.first_order]
        self.best = self.fit(fit.structure._replace(method="box_jenkins"), fit)
        return True

    def fit_output_error(self) -> Candidate:
        """Return the least output error, of `best` and of low-order models."""
        start, structure = self.first_order[0], self.best.structure
        low_order = structure.replace_terms(start.structure.terms)._replace(
            components=structure.components - {"initial_state"}
        )
        fits = [(structure, self.best), (replace_orders(low_order, 1, 1), start)]
        return min(
            (
                self.fit(s._replace(method="output_error"), fit)
                for s, fit in fits
                if fit is self.best or self.is_feasible(s)
            ),
            key=lambda fit: fit.output_error,
        )

    def _scan(self, problem: LinearProblem) -> tuple[float, list[Candidate]]:
        """Return the height of a scan's peak, and its first-order responses."""
        components = (self.settings.baseline or frozenset()) & {"trend"}
        structures = [Structure((), components=components)]
        if np.ptp(problem.observations.run):
            structures.append(structures[0].add_components("run_intercept"))
        null = min((fit_structure(problem, s) for s in structures), key=lambda f: f.bic)
        lags = self.settings.search_window
        whiteners = dict.fromkeys([problem.no_whitening, null.noise_whitener])
        scans = [(w, scan_signals(null, w, lags)) for w in whiteners]
        # A slow response can mimic a level, so the last start is always a fast one.
        whitener, peaks = scans[-1]
        if any(peak.time_constant > MAX_FAST_TIME_CONSTANT for peak in peaks):
            scans.append(
                (whitener, scan_signals(null, whitener, lags, MAX_FAST_TIME_CONSTANT))
            )
        fits = []
        for whitener, peaks in scans:
            terms = tuple(Term(j, peak.dead_time) for j, peak in enumerate(peaks))
            pole = max(peaks, key=lambda p: p.deviance_reduction).pole if peaks else 0
            structure = null.structure._replace(terms=terms, n_poles=int(pole > 0))
            polynomial = np.array([1.0, -pole])[: structure.n_poles + 1]
            fits.append(Candidate(problem, structure, polynomial, whitener))
        heights = (peak.deviance_reduction for _, peaks in scans for peak in peaks)
        return max(heights, default=-np.inf), fits

    def fit(self, structure: Structure, start: Candidate) -> Candidate:
        """Return the fit of `structure`. The poles of `start` are an initialization."""
        if structure not in self.candidates:
            polynomial = start.denominator.polynomial
            self.candidates[structure] = fit_structure(
                self.problem, structure, polynomial
            )
            self.settings.callback()
        return self.candidates[structure]

    def is_feasible(self, structure: Structure) -> bool:
        """Return whether `structure` fits the window and the sample size."""
        window, terms = self.problem.window, structure.terms
        first = self.settings.search_window.start
        n_coefficients = structure.n_poles + sum(term.n_taps for term in terms)
        # The intercept, the noise variance and its autocorrelation count too.
        limit = self.problem.effective_size / MIN_OBSERVATIONS_PER_COEFFICIENT - 3
        return (
            n_coefficients <= max(limit, len(terms))
            and structure.n_poles < len(window) * any(t.has_poles for t in terms) + 1
            and all(first <= t.dead_time <= window.stop - t.n_taps for t in terms)
        )

    def try_structures(
        self, structures: Iterable[Structure], start: Candidate | None = None
    ) -> bool:
        """Fit `structures`, and return whether one of them has become `best`."""
        previous = self.best
        for structure in filter(self.is_feasible, structures):
            fit = self.fit(structure, start or previous)
            self.best = min(self.best, fit, key=lambda fit: fit.bic)
        return self.best is not previous

    def select_components(self) -> bool:
        """Add or remove a trend and run intercepts; return whether `best` changed."""
        optional = ["trend"] * (self.settings.baseline is None)
        optional += ["run_intercept"] * bool(np.ptp(self.problem.observations.run))
        previous = self.best
        for name in optional:
            self.try_structures([self.best.structure.toggle_component(name)])
        return self.best is not previous

    def _add_seasons(self) -> bool:
        """Add the seasons that help or are imposed; return whether there are any."""
        baseline, previous = self.settings.baseline, self.best
        if baseline is None or "season" in baseline:
            self.best = add_seasons(previous, required=baseline is not None)
        if self.best is not previous:
            self.problem = self.best.problem
            self.candidates = {self.best.structure: self.best}
        return self.best is not previous

    def select_model(self) -> None:
        """Select the response before the baseline, which could otherwise absorb it."""
        self._select_response()
        steps = self.select_components, self._add_seasons, self._reweight_observations
        changes = [step() for step in steps]
        if any(changes):
            previous = self.best
            self._select_response()
            self.best = min(self.best, previous, key=lambda fit: fit.bic)
            self.select_components()
        self._add_paths()
        self.unsimplified = self.best
        self._simplify_terms()

    def _select_response(self) -> None:
        """Search the orders, the dead times and a free initial state."""
        components = self.best.structure.components - {"initial_state"}
        fits = []
        for start, n_poles in product(self.first_order, (0, 1)):
            structure = Structure(
                start.structure.terms, n_poles, "box_jenkins", components
            )
            if not n_poles or self.is_feasible(structure):
                fits.append(self.fit(structure, start))
        self.best = min(fits, key=lambda fit: fit.bic)
        self._select_dead_times()
        self._raise_orders()
        if not self.best.structure.n_poles:
            self._add_earlier_taps()
        states = ["initial_state"] * self.problem.allows_initial_state
        if self.best.noise_whitener.order > 1:
            # Autoregressive noise may have hidden a slow response from the scan.
            base = reset_dead_times(self.best.structure, self.settings.search_window)
            bases = base, base.add_components(*states)
            slow = [replace_orders(each, n, n) for each in bases for n in (1, 2)]
            if self.try_structures(slow, self.first_order[0]):
                self._raise_orders()
        # A high-order ARX model approximates any linear system, in one regression.
        high = [
            replace_orders(self.best.structure, *order) for order in ((4, 5), (8, 9))
        ]
        if high := [*filter(self.is_feasible, high)]:
            arx = self.fit(high[-1]._replace(method="arx"), self.best)
            if arx.bic < self.best.bic:
                self.try_structures(high, arx)
        if self.best.structure.n_poles:
            self.try_structures(map(self.best.structure.toggle_component, states))
        self._select_dead_times()

    def _raise_orders(self) -> None:
        """Try increasing orders at the dead times of `best`, until several fail."""
        n_failures, base = 0, self.best.structure
        for order in ORDERS:
            is_new = (structure := replace_orders(base, *order)) not in self.candidates
            n_failures = 0 if self.try_structures([structure]) else n_failures + is_new
            if n_failures == N_ORDERS_NO_CHANGE:
                break

    def _add_earlier_taps(self) -> None:
        """Widen each numerator at both ends, since the scan finds a response's peak."""
        for index, term in enumerate(self.best.structure.terms):
            wider = term._replace(dead_time=term.dead_time - 1, n_taps=term.n_taps + 1)
            self._try_term(index, wider)
            self._try_term(index, wider._replace(n_taps=term.n_taps + 2))

    def _try_term(self, index: int, term: Term) -> bool:
        terms = list(self.best.structure.terms)
        terms[index] = term
        return self.try_structures([self.best.structure.replace_terms(terms)])

    def _select_dead_times(self) -> None:
        """Run a pattern search on each dead time."""
        structure = self.best.structure
        if not structure.n_poles and all(t.n_taps == 1 for t in structure.terms):
            return  # For pure delays, the scan was exhaustive.
        for index in range(len(self.best.structure.terms)):
            step = 1
            while step:
                term = self.best.structure.terms[index]
                shifted = (
                    term._replace(dead_time=term.dead_time + s) for s in (step, -step)
                )
                improved = any(self._try_term(index, each) for each in shifted)
                step = 2 * step if improved else step // 2

    def _simplify_terms(self) -> None:
        """Try a pure delay for each signal, beside others that have dynamics."""
        if len(self.best.structure.terms) > 1:
            for index, term in enumerate(self.best.structure.terms):
                if term.n_taps + self.best.structure.n_poles > 1:
                    weights = np.abs(self.best.compute_weights(term.signal))
                    lag = self.problem.window.start + int(weights.argmax())
                    self._try_term(index, Term(term.signal, lag, has_poles=False))

    def _add_paths(self) -> None:
        """Add pure delays where the innovations still correlate with a signal."""
        lags, problem = self.settings.search_window, self.problem
        points, _, index = problem.sample_signals(lags.stop)
        for signal in self.best.structure.signals:
            for _ in range(MAX_EXTRA_PATHS):
                best, structure = self.best, self.best.structure
                noise = best.residual, best.noise_whitener
                peak = scan_lags(problem, points[signal], index, *noise, lags, 0)
                term = Term(signal, peak.dead_time, has_poles=False)
                extended = structure.replace_terms(sorted([*structure.terms, term]))
                is_clear = (
                    peak.deviance_reduction > 2 * problem.observations.bic_penalty
                )
                if not (is_clear and self.try_structures([extended])):
                    break

    def remove_signal(self, signal: int) -> None:
        """Omit `signal` from `unsimplified`; in `best`, put it at the default lag."""
        term = Term(signal, find_default_lag(self.problem.window), has_poles=False)

        def refit(fit: Candidate, *terms: Term) -> Candidate:
            others = (other for other in fit.structure.terms if other.signal != signal)
            return self.fit(fit.structure.replace_terms(sorted([*others, *terms])), fit)

        self.best, self.unsimplified = refit(self.best, term), refit(self.unsimplified)


def reset_dead_times(structure: Structure, window: range) -> Structure:
    """Return `structure` with the default lag as the dead time of its dynamic terms."""
    lag = find_default_lag(window)
    return structure.replace_terms(
        t._replace(dead_time=lag) if t.has_poles else t for t in structure.terms
    )


def replace_orders(structure: Structure, n_poles: int, n_taps: int) -> Structure:
    """Return `structure` with other orders in the terms that may have dynamics."""
    terms = (t._replace(n_taps=n_taps) if t.has_poles else t for t in structure.terms)
    return structure._replace(terms=tuple(terms), n_poles=n_poles)
