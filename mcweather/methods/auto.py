"""The default method."""

from typing import ClassVar

from mcweather.methods import grals
from mcweather.methods.base import Estimate, MethodOptions, Problem


class Options(MethodOptions):
    accepts_help: ClassVar[bool] = True


def estimate(problem: Problem, options: Options) -> Estimate:
    return grals.estimate(problem, grals.Options())
