import numpy as np
from scipy.ndimage import uniform_filter1d

from stepseg.embeddings.frames import FrameScaler, fit_scaler, normalise_frames
from stepseg.embeddings.windows import fit_window_encoder
from stepseg.synthetic import generate


def test_faint_steps_spread_over_many_columns_lead_the_components():
    recordings, truth = generate(8, 4, n_frames=1600, n_dims=1024, noise=18, skip=0)
    encoder, windows = fit_window_encoder(recordings, fit_scaler(recordings), 8, 64, 0, 0.65, 0.45)
    np.testing.assert_allclose(encoder.encode(recordings[0]), windows[0], atol=1e-3)
    leading, labels = np.concatenate(windows)[:, :8], np.concatenate([z[::8] for z in truth])
    leading = uniform_filter1d(leading, 3, axis=0)  # The sampler's chain smooths at least as much.
    means = np.array([leading[labels == step].mean(axis=0) for step in range(4)])
    nearest = np.linalg.norm(leading[:, None] - means, axis=-1).argmin(axis=1)
    assert np.mean(nearest == labels) > 0.97


def test_normalisation_applies_arcsinh():
    values = np.geomspace(1e-4, 1e4, 50)[:, None] * [1, -1]
    as_given = FrameScaler(np.zeros(2), np.ones(2), median_frames=50, centring=0)
    np.testing.assert_allclose(normalise_frames(values, as_given), np.arcsinh(values), atol=2e-6)
