import pytest
import torch

from sklearn_tsot.torch import SoftDTWLoss, pairwise_soft_dtw, soft_dtw_alignment


@pytest.mark.parametrize(
    "options",
    [
        {"gamma": -1},
        {"gamma": "scale"},
        {"band": -2},
        {"max_slope": 0.5},
        {"open_end": "yes"},
        {"metric": "l2"},
        {"reduction": None},
        {"normalize": "yes"},
        {"backend": "cuda"},
        {"metric": "precomputed", "divergence": True},
        {"open_end": True, "divergence": True},
        {"open_begin": True, "open_end": True, "band": 2},
    ],
    ids=str,
)
def test_invalid_parameters(options):
    message = f"{next(iter(options))}( must be|=True)"
    with pytest.raises(ValueError, match=message):
        SoftDTWLoss(**options)
    *others, last = options
    loss = SoftDTWLoss(**{name: options[name] for name in others})
    with pytest.raises(ValueError, match=message):
        setattr(loss, last, options[last])


@pytest.mark.parametrize(
    ("y_shape", "lengths", "message"),
    [
        ((2, 6, 2), {}, "inconsistent numbers"),
        ((3, 6), {}, "y has 1 channels"),
        ((3, 0, 2), {}, "not empty"),
        ((6,), {}, "y must be a real tensor of shape"),
        ((3, 6, 2), {"x_lengths": [5, 6, 1]}, "from 1 to 5.*got 6 for series 1"),
        ((3, 6, 2), {"y_lengths": [5, 6, 0]}, "y_lengths must be from 1 to 6"),
        ((3, 6, 2), {"x_lengths": [5, 5]}, "an integer for each of the 3"),
        ((3, 6, 2), {"x_lengths": [1.0, 0.5, 1.0]}, "an integer for each"),
    ],
)
def test_invalid_input(pair, make_tensor, backend, y_shape, lengths, message):
    with pytest.raises(ValueError, match=message):
        SoftDTWLoss(backend=backend)(pair[0], make_tensor(*y_shape), **lengths)


@pytest.mark.parametrize(
    "function", [SoftDTWLoss(), pairwise_soft_dtw, soft_dtw_alignment]
)
@pytest.mark.parametrize("n_steps", [50, 60])
def test_channels_first_layout_raises(function, n_steps):
    with pytest.raises(ValueError, match=r"Conv1d.*\.mT"):
        function(torch.rand(4, 1, 50), torch.rand(4, 1, n_steps))


def test_single_steps_with_explicit_lengths():
    x, y = torch.rand(2, 4, 1, 50)
    value = SoftDTWLoss(reduction="sum")(x, y, x_lengths=[1] * 4)
    torch.testing.assert_close(value, (x - y).square().sum())


def test_y_is_moved_to_device_of_x():
    value = SoftDTWLoss()(torch.rand(2, 5, device="meta"), torch.rand(2, 5))
    assert value.is_meta


def test_pairwise_rejects_precomputed():
    with pytest.raises(ValueError, match="metric must be"):
        pairwise_soft_dtw(torch.rand(2, 5, 5), metric="precomputed")
