"""A Riemannian trust-region method over subspaces (Absil, Baker and Gallivan, 2007)."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from mcweather.core.arrays import Floats

MAX_INNER_STEPS = 50


class Point(Protocol):
    """A sum of squares around the span of the orthonormal `basis`. Tangent vectors are orthogonal to it."""

    basis: Floats
    cost: float
    gradient: Floats

    @property
    def scaling(self) -> Floats:
        """The preconditioner: a symmetric S such that the cost curves about equally along every Y @ S with ‖Y‖ = 1."""

    def hessian(self, direction: Floats) -> Floats: ...


def retract(basis: Floats, step: Floats) -> Floats:
    """The orthonormal basis nearest to basis + step."""
    left, _, right = np.linalg.svd(basis + step, full_matrices=False)
    return left @ right


def minimise[P: Point](at: Callable[[Floats], P], basis: Floats, *, iterations: int, tolerance: float) -> P:
    """Descend from `basis` until the scaled gradient is under `tolerance` times the root of the cost."""
    point = at(basis)
    radius = np.sqrt(point.cost) / 2
    for _ in range(iterations):
        if point.cost == 0 or np.linalg.norm(point.gradient @ point.scaling) <= tolerance * np.sqrt(point.cost):
            break
        step, promised, on_boundary = _truncated_cg(point, radius)
        if promised <= np.finfo(float).eps * point.cost:
            break
        trial = at(retract(point.basis, step))
        kept = (point.cost - trial.cost) / promised
        if kept < 0.25:
            radius /= 4
        elif kept > 0.75 and on_boundary:
            radius *= 2
        if kept > 0.1:
            point = trial
    return point


def _truncated_cg(point: Point, radius: float) -> tuple[Floats, float, bool]:
    """Steihaug-Toint: a step within `radius`, the fall in cost that it promises, and whether it hit the boundary."""
    scaling = point.scaling
    gradient = residual = point.gradient @ scaling
    step, direction, on_boundary = np.zeros_like(gradient), -gradient, False
    size = float(np.linalg.norm(gradient))
    # Solving more exactly as the gradient shrinks makes the convergence quadratic.
    enough = size * min(0.1, size / np.sqrt(point.cost))
    for _ in range(MAX_INNER_STEPS):
        curved = point.hessian(direction @ scaling) @ scaling
        curvature, squared = np.vdot(direction, curved), np.vdot(residual, residual)
        longest = _to_boundary(step, direction, radius)
        on_boundary = bool(squared >= longest * curvature)
        length = longest if on_boundary else squared / curvature
        step, residual = step + length * direction, residual + length * curved
        if on_boundary or np.linalg.norm(residual) <= enough:
            break
        direction = -residual + np.vdot(residual, residual) / squared * direction
    return step @ scaling, -float(np.vdot(gradient + residual, step)) / 2, on_boundary


def _to_boundary(step: Floats, direction: Floats, radius: float) -> float:
    """The t > 0 at which ‖step + t · direction‖ = radius."""
    along, squared = np.vdot(step, direction), np.vdot(direction, direction)
    return float((np.sqrt(along**2 + squared * (radius**2 - np.vdot(step, step))) - along) / squared)
