import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mcweather.methods.gaussian import BLOCK, Process


@pytest.mark.parametrize(("known", "asked"), [(1, 1), (BLOCK, 3), (2 * BLOCK + 5, BLOCK + 1)])
def test_the_process_agrees_with_the_dense_formulas(known, asked):
    rng = np.random.default_rng(known)
    points, target, noise = rng.normal(size=(known + asked, 3)), rng.normal(size=known), rng.uniform(0.1, 1, known)
    whole, rest = np.exp(-cdist(points, points)), slice(known, known + asked)
    process = Process(lambda rows, columns: whole[rows, columns].astype(np.float32), noise)
    inverse, cross = np.linalg.inv(whole[:known, :known] + np.diag(noise)), whole[rest, :known]
    np.testing.assert_allclose(process.mean(target, rest), cross @ inverse @ target, atol=1e-4)
    np.testing.assert_allclose(process.explained(rest), np.diag(cross @ inverse @ cross.T), atol=1e-4)
    assert (process.whitened(target) ** 2).sum() == pytest.approx(target @ inverse @ target, rel=1e-4)


def test_a_kernel_that_is_no_covariance_is_refused():
    with pytest.raises(np.linalg.LinAlgError):
        Process(lambda rows, columns: np.array([[1, 2], [2, 1]], np.float32)[rows, columns], np.zeros(2))
