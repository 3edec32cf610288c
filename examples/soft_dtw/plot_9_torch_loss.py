"""
Training your own network in PyTorch
====================================

A simulated pulse has two echoes, whose heights follow from its own, but whose delays
vary. The same small network learns to predict them under squared error, and under
soft-DTW.
"""

import matplotlib.pyplot as plt
import torch

from sklearn_tsot.torch import SoftDTWLoss

torch.manual_seed(0)
steps = torch.arange(64.0)


def make_pulse(height, time):
    return height * torch.exp(-(((steps - time) / 2) ** 2))


def sample_pairs(n_series):
    height, time, first, second = torch.rand(4, n_series, 1)
    height, time = 0.5 + height, 4 + 8 * time
    echoes = make_pulse(height, time + 10 + 8 * first)
    echoes -= make_pulse(0.6 * height, time + 32 + 10 * second)
    return make_pulse(height, time), echoes


def train_network(loss):
    network = torch.nn.Sequential(
        torch.nn.Linear(64, 128), torch.nn.ReLU(), torch.nn.Linear(128, 64)
    )
    optimizer = torch.optim.Adam(network.parameters(), lr=3e-3)
    for _ in range(1500):
        x, y = sample_pairs(64)
        optimizer.zero_grad()
        loss(network(x), y).backward()
        optimizer.step()
    return network.requires_grad_(False)


# %%
# The penalties keep each echo near its time, and free of spikes. Like ``gamma``, they
# are in the units of the cost, so they follow the variance of the targets.

x_test, y_test = sample_pairs(500)
variance = sample_pairs(500)[1].var().item()
losses = {
    "squared error": torch.nn.MSELoss(),
    "soft-DTW": SoftDTWLoss(
        0.1 * variance, warp_penalty=0.2 * variance, time_penalty=30 * variance
    ),
}
predictions = {name: train_network(loss)(x_test) for name, loss in losses.items()}

figure, axes = plt.subplots(1, 3, figsize=(11, 3), sharey=True, layout="constrained")
for i, ax in enumerate(axes):
    ax.plot(x_test[i], ":", color="0.65", label="input")
    ax.plot(y_test[i], "0.65", label="truth")
    for (name, predicted), color in zip(predictions.items(), ["C1", "C0"], strict=True):
        ax.plot(predicted[i], color, label=name)
    ax.set_xlabel("step")
figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
plt.show()

# %%
# Squared error spreads each echo over all the times at which it may come. Soft-DTW
# keeps its height.

for name, predicted in predictions.items():
    fraction = (predicted.amax(dim=1) / y_test.amax(dim=1)).mean()
    print(f"{name:>13}: {fraction:.0%} of the true height")
