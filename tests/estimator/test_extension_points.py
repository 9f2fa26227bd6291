"""Custom components, nested parameters, seeds, resampling and simulation."""

from collections import Counter
from itertools import product

import arviz
import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import FunctionTransformer

from stepseg import InputError, StepSegmenter
from stepseg.estimator.simulation import sample_repeats_labels
from stepseg.learning.settings import MODELS, get_default_hyperparameters
from stepseg.metrics import score
from stepseg.saved import load_model, save_model
from stepseg.synthetic import generate
from tests.helpers import compute_agreement
from tests.inference import test_repeats_kernel as oracle

pytestmark = pytest.mark.filterwarnings("ignore::stepseg.ConvergenceWarning")
K = 6
DATA = generate(n_steps=K)
SHORT = generate(16, 4, n_frames=80, rho=1.0, skip=0, repeat=0, offset=0.2, seed=1)


@pytest.fixture(scope="module")
def fitted():
    return StepSegmenter(K).fit(DATA.recordings)


class NearestMean:
    def __init__(self, scale=1.0):
        self.scale = scale

    def fit(self, features, responsibilities):
        self.means = responsibilities.T @ features / (responsibilities.sum(axis=0)[:, None] + 1e-9)
        self.variance = np.var(features - self.means[responsibilities.argmax(axis=1)])

    def log_prob(self, features):
        return -self.scale * np.sum((features[:, None] - self.means) ** 2, -1) / self.variance / 2


@pytest.mark.parametrize("model", MODELS)
def test_custom_components_decide_the_labels(model):
    def fit_and_score(embedding, emissions):
        segmenter = StepSegmenter(
            4, model=model, embedding=embedding, emissions=emissions, n_draws=50
        )
        labels = segmenter.fit_predict(SHORT.recordings) + segmenter.predict(SHORT.recordings)
        return score(labels, SHORT.labels * 2).mof

    embedding, emissions = PCA(4), NearestMean()
    assert fit_and_score(embedding, emissions) > 0.9
    assert not hasattr(embedding, "components_")
    assert not hasattr(emissions, "means")
    assert fit_and_score(embedding, NearestMean(scale=0)) < 0.75
    noise = FunctionTransformer(lambda x: np.random.default_rng(0).normal(size=(len(x), 4)))
    assert fit_and_score(noise, emissions) < 0.75


@pytest.mark.parametrize(
    ("components", "message"),
    [
        ({"embedding": PCA}, "embedding must be an instance"),
        ({"emissions": PCA()}, "fit and log_prob"),
        ({"embedding": FunctionTransformer(lambda x: x[1:])}, "embedding.transform must return"),
        ({"emissions": NearestMean(scale=np.nan)}, "emissions.log_prob must return"),
    ],
)
def test_invalid_components_raise_with_their_name(components, message):
    with pytest.raises(InputError, match=message):
        StepSegmenter(4, **components).fit(SHORT.recordings)


@pytest.mark.parametrize("model", MODELS)
def test_nested_names_reach_every_hyperparameter(model):
    for name, default in get_default_hyperparameters(model).items():
        segmenter, nested = StepSegmenter(model=model), f"hyperparameters__{name}"
        assert segmenter.get_params()[nested] == default
        value = default + 1 if isinstance(default, int) else default / 2
        settings, _ = clone(segmenter.set_params(**{nested: value})).build_settings()
        assert getattr(settings, name) == value


def test_set_params_copies_the_callers_mapping_and_rejects_unknown_names():
    given = {"nu0": 2.0}
    segmenter = StepSegmenter(hyperparameters=given, embedding=PCA())
    segmenter.set_params(hyperparameters__rho0=0.3, embedding__n_components=2)
    assert (given, segmenter.hyperparameters) == ({"nu0": 2.0}, {"nu0": 2.0, "rho0": 0.3})
    assert segmenter.embedding.n_components == 2
    with pytest.raises(InputError, match="no hyperparameter 'rho'"):
        segmenter.set_params(hyperparameters__rho=1)


def test_grid_search_varies_a_nested_hyperparameter():
    search = GridSearchCV(
        StepSegmenter(4, n_draws=50, hyperparameters={"nu0": 1000}),
        {"hyperparameters__rho0": [0.5, 2.0, 4.0]},
        scoring=lambda model, _: -abs(model.model_.rho.mean() - 2),
        cv=2,
    )
    assert search.fit(SHORT.recordings).best_params_ == {"hyperparameters__rho0": 2.0}


@pytest.mark.parametrize("random_state", [None, np.random.RandomState(1), np.random.default_rng(1)])
def test_drawn_seed_is_saved_and_reproduces_the_fit(random_state, tmp_path):
    first = StepSegmenter(4, n_draws=20, random_state=random_state).fit(SHORT.recordings)
    save_model(first, tmp_path / "model.npz")
    assert (
        clone(load_model(tmp_path / "model.npz"))
        .fit(SHORT.recordings)
        .posterior_.identical(first.posterior_)
    )
    assert first.seed_ != first.fit(SHORT.recordings).seed_


def test_resampling_changes_the_prior_and_keeps_what_was_learned(fitted):
    posterior = fitted.posterior_.copy(deep=True)
    resampled = fitted.resample_posterior(rho0=0.3, nu0=5000)
    np.testing.assert_allclose(resampled.model_.rho, 0.3, atol=0.03)
    assert resampled.posterior_.attrs["rho0"] == resampled.hyperparameters["rho0"] == 0.3
    assert resampled.model_.steps is fitted.model_.steps
    assert compute_agreement(resampled.labels_, fitted.labels_) > 0.999
    assert fitted.posterior_.identical(posterior)
    assert fitted.hyperparameters is None
    with pytest.raises(InputError, match="cannot change 'components'"):
        fitted.resample_posterior(components=2)


@pytest.mark.parametrize("model", MODELS)
def test_resampling_without_changes_repeats_the_fit(model):
    segmenter = StepSegmenter(4, model=model, n_draws=50).fit(SHORT.recordings)
    resampled = segmenter.resample_posterior()
    assert resampled.posterior_.identical(segmenter.posterior_)
    assert compute_agreement(resampled.probabilities_, segmenter.probabilities_) == 1


@pytest.mark.parametrize("model", MODELS)
def test_kept_segmentations_match_the_probabilities_and_survive_saving(model, tmp_path):
    segmenter = StepSegmenter(4, model=model, n_draws=50, thinning=2, keep_segmentations=True)
    posterior = segmenter.fit(SHORT.recordings).posterior_
    assert posterior["order"].shape == posterior["duration"].shape == (4, 50, 16, 4)
    expected = [x.sum(axis=0) for x in segmenter.probabilities_]
    np.testing.assert_allclose(posterior["duration"].mean(("chain", "draw")), expected, atol=1)
    assert "rho[0]" in arviz.summary(posterior, kind="stats").index
    save_model(segmenter, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert loaded.posterior_.identical(posterior)
    assert loaded.convergence_ == segmenter.convergence_
    with pytest.raises(InputError, match="no recordings to resample"):
        loaded.resample_posterior(rho0=2.0)


@pytest.mark.parametrize("model", MODELS)
def test_sampled_recordings_are_labelled_as_they_were_drawn(model):
    segmenter = StepSegmenter(4, model=model, n_draws=50).fit(
        [100 * x + 7 for x in SHORT.recordings]
    )
    recordings, labels = segmenter.sample(16)
    assert compute_agreement(segmenter.predict(recordings), labels) > 0.93
    assert np.concatenate(recordings).std() == pytest.approx(
        100 * np.concatenate(SHORT.recordings).std(), rel=0.1
    )


def test_sampled_paths_follow_the_generative_process():
    _, dynamics, _ = oracle.make_problem(4, 0)  # Three steps and background.
    rng, rho, presence = np.random.default_rng(0), np.array([1.0, 0.4]), np.array([0.7, 0.4, 0.5])
    counts = Counter(
        tuple(sample_repeats_labels(rng, rho, presence, dynamics)) for _ in range(5000)
    )
    expected = {}
    for path in (x for n in (1, 2, 3) for x in product(range(4), repeat=n) if min(x) < 3):
        order = tuple(label for label in dict.fromkeys(path) if label < 3)
        p_present = np.where(np.isin(range(3), order), presence, 1 - presence).prod()
        p_order = oracle.compute_order_probability(order, rho)
        p_path = oracle.compute_path_probability(path, order, dynamics.jump_matrix)
        expected[path] = 5000 * p_present * p_order * p_path / (1 - np.prod(1 - presence))
    common = [path for path in expected if expected[path] > 5]
    observed, predicted = ([table[path] for path in common] for table in (counts, expected))
    totals = ([*x, 5000 - sum(x)] for x in (observed, predicted))
    assert stats.chisquare(*totals).pvalue > 1e-3
