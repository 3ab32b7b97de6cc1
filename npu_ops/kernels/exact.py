"""The overlap of the rare pairs that doubles cannot settle, such as two needles a trillion times as long as wide."""

import math
from collections.abc import Sequence
from fractions import Fraction

Point = tuple[Fraction, Fraction]
_SPARE_BITS = 80


def overlap(first: Sequence[float], second: Sequence[float], of_first: bool) -> float:
    """Both boxes have area. It cuts the first, as the square [-1, 1] x [-1, 1], by each edge of the second."""
    from mpmath import libmp

    exponents = [math.frexp(value)[1] for value in (*first[:4], *second[:4]) if value]
    bits = max(exponents) - min(exponents) + _SPARE_BITS

    def turn(angle: float) -> list[Fraction]:
        return [
            Fraction(*map(int, libmp.to_rational(x)))
            for x in libmp.mpf_cos_sin(libmp.from_float(angle), bits)
        ]

    (x, y, width, height), (cos, sin) = map(Fraction, first[:4]), turn(first[4])
    (other_x, other_y, *sides), (other_cos, other_sin) = map(Fraction, second[:4]), turn(second[4])
    corners: list[Point] = [(Fraction(u), Fraction(v)) for u, v in ((-1, -1), (1, -1), (1, 1), (-1, 1))]
    for (nx, ny), side in zip(((other_cos, other_sin), (-other_sin, other_cos)), sides, strict=True):
        offset = 2 * ((x - other_x) * nx + (y - other_y) * ny)
        by_u, by_v = width * (cos * nx + sin * ny), height * (cos * ny - sin * nx)
        for sign in (1, -1):
            corners = _cut(corners, [side - sign * (offset + u * by_u + v * by_v) for u, v in corners])
    edges = zip(corners, corners[1:] + corners[:1], strict=True)
    shared = sum((u0 * v1 - u1 * v0 for (u0, v0), (u1, v1) in edges), Fraction()) / 8
    return float(shared if of_first else shared / (1 + sides[0] * sides[1] / (width * height) - shared))


def _cut(corners: list[Point], depths: list[Fraction]) -> list[Point]:
    """The part of a convex polygon in which the depth, which is given at its corners, is not negative."""
    kept = []
    for index, ((u, v), depth) in enumerate(zip(corners, depths, strict=True)):
        (last_u, last_v), last = corners[index - 1], depths[index - 1]
        if (depth < 0) != (last < 0):
            part = last / (last - depth)
            kept.append((last_u + part * (u - last_u), last_v + part * (v - last_v)))
        if depth >= 0:
            kept.append((u, v))
    return kept
