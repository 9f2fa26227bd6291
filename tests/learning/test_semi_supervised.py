import numpy as np
from sklearn.kernel_ridge import KernelRidge

from stepseg.learning.semi_supervised import NOISE_VARIANCE, predict_gp_mean


def test_gp_mean_equals_kernel_ridge_regression():
    rng = np.random.default_rng(0)
    bases = [rng.normal(size=(80, columns)) for columns in (6, 6, 9)]
    values, is_observed = rng.normal(size=(80, 2)), np.arange(80) < 30
    kernel = sum(x @ x.T for x in bases)[:, is_observed]
    peer = KernelRidge(NOISE_VARIANCE, kernel="precomputed")
    expected = peer.fit(kernel[is_observed], values[is_observed]).predict(kernel)
    np.testing.assert_allclose(predict_gp_mean(bases, values, is_observed), expected)
