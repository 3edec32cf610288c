"""How the strips of a pair wait for each other.

Each strip waits, tile by tile, for the progress counter of the strip that it depends
on. Programs take their strips from a ticket counter, in the order of that dependency.
So a program waits only for one that has started, and none can deadlock.
"""

import triton
import triton.language as tl

from sklearn_tsot._kernels.triton.geometry import TILE

# The counters of a strip. The backward pass records the range of tiles in which the
# expected alignment is not zero. The first record of the array holds the tickets.
FORWARD, BACKWARD, FIRST_TILE, STOP_TILE, RECORD_SIZE = map(tl.constexpr, range(5))
FINISHED = tl.constexpr(2**31 - 1)


@triton.jit
def locate_counters(
    counters: tl.tensor, pair_index: tl.tensor, strip_index: tl.tensor, max_n: tl.tensor
) -> tl.tensor:
    """Return the address of a strip's counters."""
    return counters + RECORD_SIZE * (
        1 + pair_index * tl.cdiv(max_n, TILE) + strip_index
    )


@triton.jit
def take_ticket(counter: tl.tensor, max_n: tl.tensor) -> tl.tuple:
    """Return this program's pair, and the rank of its strip in the pipeline."""
    ticket = tl.atomic_add(counter, 1, sem="relaxed")
    n_pairs = tl.num_programs(0) // tl.cdiv(max_n, TILE)
    return ticket % n_pairs, ticket // n_pairs


@triton.jit
def wait_for_progress(
    counter: tl.tensor, progress: tl.tensor, target: tl.tensor
) -> tl.tensor:
    """Wait until a counter, last read as `progress`, reaches `target`; return it."""
    while progress < target:
        progress = tl.atomic_add(counter, 0, sem="acquire")
    return progress


@triton.jit
def publish_progress(counter: tl.tensor, progress: tl.tensor) -> None:
    """Set a counter, once all that the warp has stored is visible."""
    tl.debug_barrier()
    tl.atomic_xchg(counter, progress, sem="release")
