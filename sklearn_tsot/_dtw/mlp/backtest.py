"""Backtest a short fit on the later rows, and select the L2 penalty from it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sklearn_tsot._dtw.mlp.holdout import Holdout
from sklearn_tsot._dtw.mlp.training import (
    Dataset,
    Trainer,
    TrainingOptions,
    check_forecasts,
    compute_hard_dtw_loss,
    count_epochs,
)
from sklearn_tsot._utils.typing import FloatArray

MIN_ROWS_FOR_ALPHA, MIN_EPOCHS_FOR_ALPHA = 24, 90
BACKTEST_UPDATES, MAX_BACKTEST_EPOCHS = 250, 40
# Multiplies the batch size and the learning rate: faster, and selects equally well.
BACKTEST_BATCH_MULTIPLIER = 2
# The candidate factors of the network's correction.
SHRINKAGE_FACTORS = np.linspace(0, 1, 6)
# One holdout is noisy, so the factors are averaged. This relative excess of the loss
# divides a factor's weight by e.
LOSS_RTOL = 0.02
# The L2 penalty on the loss summed over all rows, in a backtest that selects alpha.
BACKTEST_PENALTY = 0.3
# That penalty divided by the held-out loss, for shrinkage factors of 1 and of 0.
MIN_RELATIVE_PENALTY, MAX_RELATIVE_PENALTY = 1.5, 25.0


class Backtest(NamedTuple):
    """The scaled forecasts of the held-out rows, and the L2 penalty for the fit."""

    outputs: FloatArray
    alpha: float


def can_select_alpha(n_rows: int, max_epochs: int | None) -> bool:
    """Return True if `n_rows` and `max_epochs` suffice to select the L2 penalty."""
    has_epochs = max_epochs is None or max_epochs >= MIN_EPOCHS_FOR_ALPHA
    return n_rows >= MIN_ROWS_FOR_ALPHA and has_epochs


def run_backtest(
    dataset: Dataset,
    holdout: Holdout,
    make_trainer: Callable[[Dataset, TrainingOptions], Trainer],
    options: TrainingOptions,
    *,
    max_epochs: int | None,
    select_alpha: bool,
    on_epoch: Callable[[], object],
) -> Backtest:
    """Train briefly on the earlier rows, and forecast the held-out ones.

    With `select_alpha`, the network is weakly regularized. The more its correction of
    the ridge regression must be shrunk to minimize the held-out loss, the larger the
    penalty. It is also proportional to that loss, as a Gaussian prior's penalty is to
    the noise variance.
    """
    train_set, test_set = (dataset.take(rows) for rows in holdout)
    batch_fraction = min(options.batch_size / len(dataset.inputs), 1)
    fast_options = options._replace(
        alpha=min(BACKTEST_BATCH_MULTIPLIER * batch_fraction, 1)
        * (BACKTEST_PENALTY if select_alpha else options.alpha / batch_fraction),
        batch_size=BACKTEST_BATCH_MULTIPLIER * options.batch_size,
        learning_rate=BACKTEST_BATCH_MULTIPLIER * options.learning_rate,
    )
    trainer = make_trainer(train_set, fast_options)
    baseline = trainer.get_network().predict(test_set.inputs)
    n_epochs = count_epochs(
        len(train_set.inputs), fast_options.batch_size, BACKTEST_UPDATES
    )
    trainer.run_annealed(
        min(n_epochs, MAX_BACKTEST_EPOCHS, max_epochs or n_epochs), on_epoch
    )
    with np.errstate(over="ignore", invalid="ignore"):
        outputs = trainer.get_network().predict(test_set.inputs)
    check_forecasts(outputs, test_set.targets.series.n_channels)
    if not select_alpha:
        return Backtest(outputs, options.alpha)

    candidates = [
        baseline + factor * (outputs - baseline) for factor in SHRINKAGE_FACTORS
    ]
    losses = np.array(
        [
            compute_hard_dtw_loss(
                candidate, test_set.targets, options.dtw_params, options.robust
            )
            for candidate in candidates
        ]
    )
    weights = np.exp((losses.min() - losses) / (LOSS_RTOL * losses.min() + 1e-12))
    factor = np.average(SHRINKAGE_FACTORS, weights=weights)
    ratio = MIN_RELATIVE_PENALTY / MAX_RELATIVE_PENALTY
    relative_penalty = MAX_RELATIVE_PENALTY * ratio**factor
    return Backtest(
        baseline + factor * (outputs - baseline),
        float(batch_fraction * relative_penalty * losses.min()),
    )
