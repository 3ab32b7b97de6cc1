"""Greedy NMS as two Triton kernels, over boxes whose order by score is known.

AOTInductor copies a kernel's text into a file of its own, so a kernel can name only `tl` and other kernels. It also
runs each one on meaningless data, on which it must end and stay within its tensors.

In both, boxes: (G, N, 4) float32. ranked: (G, N), the scores from the best down. order: (G, N), the row of each rank.
rivals: (G, N, WORDS) int64, with a bit for each better box that overlaps this one too much.
"""

import triton
import triton.language as tl

WORD_BITS = 64


@triton.jit
def _corners(
    boxes: tl.tensor, order: tl.tensor, ranks: tl.tensor, N: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    box = boxes + 4 * tl.load(order + ranks, ranks < N, other=0)
    return tl.load(box), tl.load(box + 1), tl.load(box + 2), tl.load(box + 3)


@triton.jit
def find_rivals(
    boxes: tl.tensor,
    ranked: tl.tensor,
    order: tl.tensor,
    rivals: tl.tensor,
    N: tl.constexpr,
    WORDS: tl.constexpr,
    THRESHOLD: tl.constexpr,
) -> None:
    """The grid is (G, WORDS, WORDS): each program compares 64 boxes with 64 others."""
    first, block, word = tl.program_id(0).to(tl.int64) * N, tl.program_id(1), tl.program_id(2)
    if (word <= block) & (tl.load(ranked + first + 64 * block) > float("-inf")):
        lanes = tl.arange(0, 64)
        own, other = 64 * block + lanes[:, None], 64 * word + lanes[None, :]
        x0, y0, x1, y1 = _corners(boxes + 4 * first, order + first, own, N)
        left, top, right, bottom = _corners(boxes + 4 * first, order + first, other, N)
        width = tl.maximum(tl.minimum(x1, right) - tl.maximum(x0, left), 0.0)
        height = tl.maximum(tl.minimum(y1, bottom) - tl.maximum(y0, top), 0.0)
        shared = width * height
        union = (right - left) * (bottom - top) + (x1 - x0) * (y1 - y0) - shared
        # Triton's `/` is approximate, and could put a pair that is at the threshold above it.
        beats = (tl.div_rn(shared, union) > THRESHOLD) & (other < own)
        bits = tl.sum(beats.to(tl.int64) << lanes[None, :].to(tl.int64), 1)
        ranks = 64 * block + lanes
        tl.store(rivals + (first + ranks) * WORDS + word, bits, ranks < N)


@triton.jit
def _settle(candidates: tl.tensor, rivals: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Which of 64 boxes survive each other, as flags and as a word.

    A box lives if no rival does. Applying that to all at once settles one more link of every chain of rivals each
    time, so it takes a few rounds where going box by box takes 64.
    """
    lanes = tl.arange(0, 64).to(tl.int64)
    living = tl.sum(candidates.to(tl.int64) << lanes, 0)
    before = living * 0
    rounds = 0
    while (living != before) & (rounds < 64):
        before = living
        living = tl.sum((candidates & ((rivals & before) == 0)).to(tl.int64) << lanes, 0)
        rounds += 1
    return ((living >> lanes) & 1) != 0, living


@triton.jit
def keep_survivors(
    ranked: tl.tensor,
    order: tl.tensor,
    rivals: tl.tensor,
    kept: tl.tensor,
    N: tl.constexpr,
    WORDS: tl.constexpr,
    PADDED_WORDS: tl.constexpr,
    LIMIT: tl.constexpr,
) -> None:
    """The grid is (G,). Writes the survivors' scores to their rows of kept: (G, N), and leaves the other rows."""
    first = tl.program_id(0).to(tl.int64) * N
    words = tl.arange(0, PADDED_WORDS)
    survivors = tl.zeros([PADDED_WORDS], tl.int64)
    found = 0
    for block in range(WORDS):
        if (found < LIMIT) & (tl.load(ranked + first + 64 * block) > float("-inf")):
            ranks = 64 * block + tl.arange(0, 64)
            scores = tl.load(ranked + first + ranks, ranks < N, other=float("-inf"))
            rows = tl.load(order + first + ranks, ranks < N, other=0)
            present = scores > float("-inf")
            own = rivals + (first + ranks) * WORDS
            near = tl.load(own + block, present, other=0)
            far = tl.load(own[:, None] + words[None, :], present[:, None] & (words[None, :] < block), other=0)
            beaten = tl.max(((far & survivors[None, :]) != 0).to(tl.int32), 1)
            lives, word = _settle(present & (beaten == 0), near)
            survivors = tl.where(words == block, word, survivors)
            places = found + tl.cumsum(lives.to(tl.int32), 0)
            tl.store(kept + first + rows, scores, lives & (places <= LIMIT))
            found = tl.max(places, 0)
