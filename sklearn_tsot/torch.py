"""Soft-DTW for PyTorch tensors, on the CPU and on NVIDIA GPUs."""

from collections.abc import Sequence
from typing import Any, TypeAlias

try:
    import torch
    from torch import Tensor
except ModuleNotFoundError as error:
    error.add_note("sklearn_tsot.torch needs PyTorch: pip install torch")
    raise

from sklearn_tsot._torch.functional import (
    compute_alignments,
    compute_pairwise_matrix,
    compute_values,
)
from sklearn_tsot._torch.inputs import check_pairs, check_series
from sklearn_tsot._torch.options import NUMERIC_PARAMS, Metric, Options, check_options
from sklearn_tsot._utils.validation import check_option, check_parameter

__all__ = ["SoftDTWLoss", "pairwise_soft_dtw", "soft_dtw_alignment"]

Lengths: TypeAlias = Tensor | Sequence[int] | None
LOSS_PARAMETERS = (
    *NUMERIC_PARAMS,
    "divergence",
    "metric",
    "normalize",
    "reduction",
    "backend",
)


class SoftDTWLoss(torch.nn.Module):
    """Soft-DTW between two batches of series, with gradients in both.

    Half types are computed and returned in float32. A NaN makes its pair's loss NaN.
    Read more in the :ref:`user guide <torch>`.

    Parameters
    ----------
    gamma : float, default=1.0
        Smoothing, in the units of the cost. 0 is hard DTW.
    band : int, float or None, default=None
        Sakoe-Chiba radius: a number of steps of the shorter series, or as a float up
        to 1.0, a fraction of its length.
    max_slope : float or None, default=None
        The slope of Itakura's parallelogram, at least 1. With a `band`, an alignment
        keeps to both.
    open_begin, open_end : bool, default=False
        Whether an alignment, which covers all of `x`, may start or end anywhere in `y`.
        With one end open, `band`, `max_slope` and `time_penalty` count from the other,
        at equal sampling rates. A pair that has no alignment has an infinite loss.
    divergence : bool, default=False
        Subtract half of each series' soft-DTW with itself, so that the loss is least,
        at zero, for equal series.
    warp_penalty : float, default=0.0
        Added for each move of an alignment that is not diagonal.
    time_penalty : float, default=0.0
        Matching steps i and j costs ``time_penalty * (i/(n-1) - j/(m-1))**2`` more.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps: "sqeuclidean", "cityblock", "cosine", or a differentiable
        function or module that maps tensors of shapes (batch, n, channels) and
        (batch, m, channels) to (batch, n, m), like :func:`torch.cdist`. With
        "precomputed", `x` holds those costs, and there is no `y`.
    normalize : bool, default=False
        Whether to divide each pair's loss by the sum of its two lengths.
    reduction : {"mean", "sum", "none"}, default="mean"
        How to combine the pairs' losses.
    backend : {"auto", "cpu", "triton"}, default="auto"
        "triton" computes on the tensors' NVIDIA GPU. "cpu" copies them to the host, and
        the results back. "auto" is "cpu" at present; see :ref:`gpu`.

    References
    ----------
    Cuturi and Blondel, "Soft-DTW: a Differentiable Loss Function for Time-Series",
    ICML 2017.

    Examples
    --------
    >>> import torch
    >>> from sklearn_tsot.torch import SoftDTWLoss
    >>> x = torch.tensor([[0.0, 1.0, 2.0]], requires_grad=True)
    >>> loss = SoftDTWLoss(gamma=0)(x, torch.tensor([[0.0, 1.0, 1.0, 3.0]]))
    >>> loss.backward()
    >>> loss.item(), x.grad.tolist()
    (1.0, [[0.0, 0.0, -2.0]])
    """

    def __init__(
        self,
        gamma: float = 1.0,
        *,
        band: float | None = None,
        max_slope: float | None = None,
        open_begin: bool = False,
        open_end: bool = False,
        divergence: bool = False,
        warp_penalty: float = 0.0,
        time_penalty: float = 0.0,
        metric: Metric = "sqeuclidean",
        normalize: bool = False,
        reduction: str = "mean",
        backend: str = "auto",
    ):
        super().__init__()
        self.gamma = gamma
        self.band = band
        self.max_slope = max_slope
        self.open_begin = open_begin
        self.open_end = open_end
        self.divergence = divergence
        self.warp_penalty = warp_penalty
        self.time_penalty = time_penalty
        self.metric = metric
        self.normalize = normalize
        self.reduction = reduction
        self.backend = backend
        self._rounds_band = True
        self._numeric_params = self._check_parameters()

    def _check_parameters(self, **changes: Any) -> Tensor:
        """Return the operator's tensor, after checking all parameters."""
        parameters = {name: getattr(self, name) for name in LOSS_PARAMETERS} | changes
        check_option(parameters.pop("reduction"), "reduction", ("mean", "sum", "none"))
        return check_options(**parameters, rounds_band=self._rounds_band).numeric_params

    def __setattr__(self, name: str, value: Any) -> None:
        # A schedule may change a parameter between calls.
        if name in LOSS_PARAMETERS and hasattr(self, "_numeric_params"):
            self._numeric_params = self._check_parameters(**{name: value})
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The pickles of 0.2.0 lack these parameters, and have a shorter tensor. Only
        # the CPU kernel has their band, which is narrower for unequal lengths.
        has_band = state["band"] is not None
        added = {
            "max_slope": None,
            "open_begin": False,
            "open_end": False,
            "backend": "cpu" if has_band else "auto",
            "_rounds_band": not has_band,
        }
        state.pop("_numbers", None)
        super().__setstate__(added | state)
        self._numeric_params = self._check_parameters()

    def extra_repr(self) -> str:
        """Return the parameters, for the module's text."""
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in LOSS_PARAMETERS)

    def forward(
        self,
        x: Tensor,
        y: Tensor | None = None,
        x_lengths: Lengths = None,
        y_lengths: Lengths = None,
    ) -> Tensor:
        """Compute the loss.

        Parameters
        ----------
        x, y : Tensor of shape (batch, steps) or (batch, steps, channels)
            The series, whose steps may differ in number between `x` and `y`. With
            ``metric="precomputed"``, `x` has shape (batch, n, m), and `y` is None.
        x_lengths, y_lengths : Tensor or sequence of int, default=None
            The length of each series. What follows it is padding, which may hold
            anything, and gets a gradient of zero.

        Returns
        -------
        Tensor
            A scalar or, without a reduction, one loss for each pair.
        """
        options = Options(
            self._numeric_params,
            self.metric,
            bool(self.divergence),
            self.normalize,
            self.backend,
        )
        values = compute_values(
            *check_pairs(x, y, x_lengths, y_lengths, self.metric), options
        )
        if self.reduction == "none":
            return values
        return values.mean() if self.reduction == "mean" else values.sum()


def pairwise_soft_dtw(
    X: Tensor,
    Y: Tensor | None = None,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    *,
    gamma: float = 1.0,
    band: float | None = None,
    max_slope: float | None = None,
    open_begin: bool = False,
    open_end: bool = False,
    divergence: bool = False,
    warp_penalty: float = 0.0,
    time_penalty: float = 0.0,
    metric: Metric = "sqeuclidean",
    normalize: bool = False,
    backend: str = "auto",
) -> Tensor:
    """Compute soft-DTW between each series of one batch and each of another.

    The pairs are computed in groups that fit in scikit-learn's ``working_memory``. The
    result is differentiable. scikit-learn's ``metric="precomputed"`` requires values
    that are never negative: pass ``divergence=True`` or ``gamma=0``.

    Parameters
    ----------
    X : Tensor of shape (n_x, steps) or (n_x, steps, channels)
        The series of the rows.
    Y : Tensor of shape (n_y, steps) or (n_y, steps, channels), default=None
        The series of the columns. None means `X` with `x_lengths`.
    x_lengths, y_lengths : Tensor or sequence of int, default=None
        The length of each series, after which it is padding.
    gamma, warp_penalty, time_penalty : float
        Smoothing and penalties, as in :class:`SoftDTWLoss`.
    band, max_slope : float or None, default=None
        Constraints on the alignments, as in :class:`SoftDTWLoss`.
    open_begin, open_end, divergence, normalize : bool, default=False
        As in :class:`SoftDTWLoss`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :class:`SoftDTWLoss`, but not "precomputed".
    backend : {"auto", "cpu", "triton"}, default="auto"
        Where to compute, as in :class:`SoftDTWLoss`.

    Returns
    -------
    Tensor of shape (n_x, n_y)
        The values, on the device of `X`.

    Examples
    --------
    >>> import torch
    >>> from sklearn_tsot.torch import pairwise_soft_dtw
    >>> X = torch.tensor([[0.0, 1.0, 2.0], [0.0, 0.0, 1.0], [2.0, 2.0, 2.0]])
    >>> pairwise_soft_dtw(X, gamma=0)
    tensor([[0., 1., 5.],
            [1., 0., 9.],
            [5., 9., 0.]])
    """
    options = check_options(
        gamma=gamma,
        band=band,
        max_slope=max_slope,
        open_begin=open_begin,
        open_end=open_end,
        divergence=divergence,
        warp_penalty=warp_penalty,
        time_penalty=time_penalty,
        metric=metric,
        normalize=normalize,
        backend=backend,
        allow_precomputed=False,
    )
    is_symmetric = Y is None and not (open_begin or open_end)
    if Y is None:
        check_parameter(y_lengths is None, "y_lengths", "None if Y is None", y_lengths)
        Y, y_lengths = X, x_lengths
    x, y = check_series(X, Y, x_lengths, y_lengths, ("X", "Y"))
    return compute_pairwise_matrix(x, y, options, is_symmetric=is_symmetric)


def soft_dtw_alignment(
    x: Tensor,
    y: Tensor | None = None,
    x_lengths: Lengths = None,
    y_lengths: Lengths = None,
    *,
    gamma: float = 1.0,
    band: float | None = None,
    max_slope: float | None = None,
    open_begin: bool = False,
    open_end: bool = False,
    warp_penalty: float = 0.0,
    time_penalty: float = 0.0,
    metric: Metric = "sqeuclidean",
    backend: str = "auto",
) -> Tensor:
    """Compute the expected alignment of each pair of a batch.

    It is the gradient of soft-DTW in the pair's cost matrix, and is not differentiable.

    Parameters
    ----------
    x, y : Tensor of shape (batch, steps) or (batch, steps, channels)
        The series, of n and m steps. With ``metric="precomputed"``, `x` has shape
        (batch, n, m), and `y` is None.
    x_lengths, y_lengths : Tensor or sequence of int, default=None
        The length of each series, after which it is padding.
    gamma, warp_penalty, time_penalty : float
        Smoothing and penalties, as in :class:`SoftDTWLoss`.
    band, max_slope : float or None, default=None
        Constraints on the alignments, as in :class:`SoftDTWLoss`.
    open_begin, open_end : bool, default=False
        As in :class:`SoftDTWLoss`.
    metric : str or callable, default="sqeuclidean"
        The cost of two steps, as in :class:`SoftDTWLoss`.
    backend : {"auto", "cpu", "triton"}, default="auto"
        Where to compute, as in :class:`SoftDTWLoss`.

    Returns
    -------
    Tensor of shape (batch, n, m)
        The probability that an alignment matches step i of `x` with step j of `y`, on
        the device of `x`. It is zero in the padding.

    Examples
    --------
    >>> import torch
    >>> from sklearn_tsot.torch import soft_dtw_alignment
    >>> x, y = torch.tensor([[0.0, 1.0]]), torch.tensor([[0.0, 0.0, 1.0]])
    >>> soft_dtw_alignment(x, y, gamma=0)
    tensor([[[1., 1., 0.],
             [0., 0., 1.]]])
    """
    options = check_options(
        gamma=gamma,
        band=band,
        max_slope=max_slope,
        open_begin=open_begin,
        open_end=open_end,
        warp_penalty=warp_penalty,
        time_penalty=time_penalty,
        metric=metric,
        backend=backend,
    )
    return compute_alignments(*check_pairs(x, y, x_lengths, y_lengths, metric), options)
