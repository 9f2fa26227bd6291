"""The estimator on generated data. Most tests share one shape and K, so they share one compile."""

import pickle

import arviz
import jax
import jax.random as jr
import numpy as np
import pytest
from numpyro.infer import MCMC
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from stepseg import ConvergenceWarning, InputError, StepSegmenter
from stepseg.intervals import boundary_intervals
from stepseg.metrics import score
from stepseg.saved import load_model, save_model
from stepseg.segments import find_segments
from stepseg.synthetic import add_background, generate
from tests.helpers import compute_agreement

pytestmark = pytest.mark.filterwarnings("ignore::stepseg.ConvergenceWarning")
K = 6
DATA = generate(n_steps=K)


def fit(recordings, y=None, n_steps=K, **settings):
    return StepSegmenter(n_steps, **{"n_draws": 50} | settings).fit(recordings, y)


@pytest.fixture(scope="module")
def fitted():
    return StepSegmenter(K).fit(DATA.recordings)


def test_steps_come_in_their_usual_order_and_to_the_frame(fitted):
    assert (
        compute_agreement(fitted.labels_, DATA.labels) > 0.998
    )  # Windows of 3 frames would give 0.99.
    for labels, probabilities in zip(fitted.labels_, fitted.probabilities_, strict=True):
        np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
        np.testing.assert_array_equal(probabilities.argmax(axis=1), labels)


def test_default_chains_converge_by_arviz(fitted):
    posterior = fitted.posterior_
    assert posterior["rho"].shape[::2] == (4, K - 1)
    assert all(float(x.max()) < 1.01 for x in arviz.rhat(posterior).values())
    assert all(float(x.min()) > 400 for x in arviz.ess(posterior).values())


def compute_exact_intervals(truth):
    """The 90% interval of each ρ given the true orders, by quadrature."""
    orders = [list(dict.fromkeys(path.tolist())) for path in truth]
    rho, ends = np.linspace(0.001, 12, 4000), []
    for step in range(K - 1):
        counts = np.arange(K - step)
        log_psi = np.log(np.cumsum(np.exp(-counts[:, None] * rho), axis=0))
        log_density = -rho * np.average(counts, weights=np.exp(-counts)) - log_psi[-1]
        for order in (order for order in orders if step in order):
            higher = np.greater(order, step)
            log_density -= rho * higher[: order.index(step)].sum() + log_psi[higher.sum()]
        mass = np.cumsum(np.exp(log_density - log_density.max()))
        ends.append(np.interp([0.05, 0.95], mass / mass[-1], rho))
    return np.transpose(ends)


def test_intervals_for_rho_cover_the_truth():
    rho, covered = np.array([1.0, 2.5, 1.2, 2.0, 1.5]), []
    for seed in range(4):
        data = generate(60, K, n_frames=90, rho=rho, noise=0.5, seed=seed)
        segmenter = fit(data.recordings, n_draws=1000)
        assert compute_agreement(segmenter.labels_, data.labels) > 0.99
        low, high = np.percentile(segmenter.posterior_["rho"], [5, 95], axis=(0, 1))
        np.testing.assert_allclose([low, high], compute_exact_intervals(data.labels), rtol=0.08)
        covered.append((low < rho) & (rho < high))
    assert np.mean(covered) >= 0.75


def test_the_same_integers_give_the_same_result_in_any_type():
    whole = [np.round(200 * x) for x in DATA.recordings]  # Their squares overflow a float16.
    first, *others = (fit([x.astype(t) for x in whole]) for t in ("i4", "f2", "f4", "f8"))
    assert compute_agreement(first.labels_, DATA.labels) > 0.995
    for other in others:
        assert compute_agreement(other.probabilities_, first.probabilities_) == 1
        assert other.posterior_.identical(first.posterior_)


def with_gaps(x):
    return np.where(np.random.default_rng(len(x)).random(x.shape) < 0.1, np.nan, x)


@pytest.mark.parametrize(
    "transform",
    [
        lambda x: x * 1e6,
        lambda x: x + 1e4,
        lambda x: x.astype(float) * 1e-30,
        with_gaps,
        lambda x: np.ma.masked_invalid(with_gaps(x)),
        lambda x: np.column_stack(
            [x[:, :-3], x[:, 0], np.full(len(x), 7), np.full(len(x), np.nan)]
        ),
    ],
    ids=[
        "scaled",
        "shifted",
        "tiny",
        "missing",
        "masked",
        "duplicated, constant and empty columns",
    ],
)
def test_accuracy_is_invariant_to_scale_gaps_and_redundant_columns(transform):
    assert (
        compute_agreement(fit([transform(x) for x in DATA.recordings]).labels_, DATA.labels) > 0.99
    )


def test_tiny_recordings_among_long_ones():
    labels = fit([*DATA.recordings[:-2], DATA.recordings[-1][:3], DATA.recordings[-2][:1]]).labels_
    assert [len(x) for x in labels[-2:]] == [3, 1]
    assert compute_agreement(labels[:-2], DATA.labels[:-2]) > 0.995


def test_one_recording_alone():
    data = generate(1, K, skip=0)
    assert score(fit(data.recordings).labels_, data.labels).mof > 0.98


def test_one_long_recording_keeps_its_short_steps():
    data = generate(60, K, n_frames=120, offset=0, noise=0.7)
    labels = fit([np.concatenate(data.recordings)]).labels_
    assert score(labels, [np.concatenate(data.labels)]).mof > 0.98


def test_more_steps_than_the_data_hold():
    segmenter = fit([np.where(z[:, None] < 3, 5.0, -5.0) * np.ones(16) for z in DATA.labels])
    second_blob = np.concatenate(DATA.labels) >= 3
    assert score([np.concatenate(segmenter.labels_)], [second_blob]).jaccard > 0.99
    assert np.isfinite(np.concatenate(segmenter.probabilities_)).all()
    assert all(np.isfinite(x).all() for x in segmenter.posterior_.values())


@pytest.mark.parametrize("model", ["repeats", "once", "paper"])
def test_one_step_and_fewer_frames_than_dimensions(model):
    segmenter = fit([np.random.default_rng(0).normal(size=(5, 16))], n_steps=1, model=model)
    assert segmenter.labels_[0].tolist() == [0] * 5
    assert segmenter.posterior_["rho"].shape == (4, 50, 0)


GOOD = DATA.recordings[0]


@pytest.mark.parametrize(
    ("recordings", "message"),
    [
        ([], "no recordings"),
        (GOOD, r"pass \[x\]"),
        ({"a": GOOD, "b": np.where(GOOD > 2, np.inf, GOOD)}, "b: has an infinite value"),
        ({"a": GOOD, "b": GOOD * np.nan}, "b: every value is missing"),
        ({"a": GOOD[:, :3], "b": GOOD, "c": GOOD}, "a: has 3 columns"),
        ({"a": GOOD, "b": GOOD[:0]}, "b: has no frames"),
        ([GOOD.astype(str)], "real numbers"),
        ([GOOD[:4]], "6 steps cannot fit in 4 frames"),
        ([np.ones((50, 3))], "do not vary"),
    ],
)
def test_bad_recordings_are_named(recordings, message):
    with pytest.raises(InputError, match=message):
        fit(recordings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_steps": 0}, "from 1 to 100"),
        ({"n_steps": 2.5}, "integer"),
        ({"n_chains": 0}, "chains"),
        ({"model": "hmm"}, "repeats, once, paper"),
        ({"hyperparameters": {"epochs": 3}}, "no hyperparameter 'epochs'"),
        ({"hyperparameters": {"rho0": -1}}, "rho0 must be"),
        ({"model": "paper", "n_steps": None}, "cannot choose"),
        ({"y": [None]}, "1 of 20 recordings"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        fit(DATA.recordings, **settings)


def test_too_many_windows_raise_before_learning():
    with pytest.raises(InputError, match="the limit is 600,000"):
        fit([GOOD[:250, :1]] * 2500, n_steps=100)


def test_scikit_learn_conventions(fitted):
    fresh = clone(fitted)
    with pytest.raises(NotFittedError):
        fresh.predict(DATA.recordings)
    assert compute_agreement(fresh.fit_predict(DATA.recordings), fitted.labels_) == 1
    assert pickle.loads(pickle.dumps(fitted)).posterior_.identical(fitted.posterior_)
    with pytest.warns(ConvergenceWarning):
        fresh.set_params(n_draws=10).fit(DATA.recordings)
    with pytest.raises(InputError, match="the fitted model has 16"):
        fitted.predict([GOOD[:, :4]])


def test_double_precision_in_the_callers_jax_changes_nothing(fitted):
    with jax.enable_x64(True):
        assert (
            compute_agreement(
                clone(fitted).fit(DATA.recordings).probabilities_, fitted.probabilities_
            )
            == 1
        )
        mcmc = MCMC(fitted.kernel_, num_warmup=10, num_samples=100, progress_bar=False)
        mcmc.run(jr.key(0))
    np.testing.assert_allclose(mcmc.get_samples()["rho"].mean(axis=0), fitted.model_.rho, rtol=0.3)


def test_a_similar_set_compiles_nothing_again(fitted, caplog):
    other = generate(18, K, n_frames=640, seed=5)
    with jax.log_compiles():
        labels = StepSegmenter(K, random_state=1).fit(other.recordings).labels_
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(0)
        assert "Compiling" in caplog.text
    assert score(labels, other.labels).mof > 0.99


def test_steps_learned_from_a_part_label_the_whole():
    y = [None] * 19 + [np.array(list("fedcba"))[DATA.labels[-1]]]
    segmenter = fit(
        DATA.recordings, y, hyperparameters={"subset_recordings": 17, "subset_windows": 1}
    )
    assert {"fedcba"[step] for step in DATA.labels[-1]} <= set(segmenter.label_names_)
    assert compute_agreement(segmenter.labels_, DATA.labels) > 0.995


def test_a_stronger_prior_moves_rho():
    segmenter = fit(DATA.recordings, hyperparameters={"rho0": 0.3, "nu0": 5000})
    np.testing.assert_allclose(segmenter.model_.rho, 0.3, atol=0.03)


@pytest.mark.parametrize("model", ["repeats", "once", "paper"])
def test_each_model_leaves_its_start_and_labels_new_recordings(model, tmp_path):
    data = generate(32, 4, n_frames=80, rho=1.0, skip=0, repeat=0, offset=0.2, seed=1)
    seen, new = data.recordings[:16], data.recordings[16:]
    equal_split = [np.arange(len(x)) * 4 // len(x) for x in seen]
    segmenter = fit(seen, n_steps=4, model=model)
    assert score(equal_split, data.labels[:16]).mof < 0.7
    assert score(segmenter.labels_, data.labels[:16]).mof > 0.93

    save_model(segmenter, tmp_path / "model.npz")
    loaded = load_model(tmp_path / "model.npz")
    assert compute_agreement(loaded.predict_proba(new), segmenter.predict_proba(new)) == 1
    assert score(segmenter.labels_ + loaded.predict(new), data.labels).mof > 0.93


def test_a_damaged_model_raises(fitted, tmp_path):
    save_model(fitted, path := tmp_path / "model.npz")
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"model\.npz: is not a whole"):
        load_model(path)


def test_background_takes_what_no_step_explains():
    data = add_background(generate(12, 4, n_frames=120, repeat=0), 0.7, seed=1)
    segmenter = fit(data.recordings, n_steps=4, background=True)
    assert segmenter.label_names_ == ["0", "1", "2", "3", "background"]
    assert score(segmenter.labels_, data.labels).mof > 0.85
    assert (
        compute_agreement([z == 4 for z in segmenter.labels_], [z == 4 for z in data.labels]) > 0.85
    )


def test_the_number_of_steps_is_found():
    segmenter = fit(DATA.recordings, n_steps=None)
    assert segmenter.n_steps_ == K
    assert segmenter.step_evidence_[K] > max(segmenter.step_evidence_[k] for k in (K - 1, K + 1))


def test_the_number_of_steps_is_found_in_one_recording():
    assert fit(generate(1, K, skip=0).recordings, n_steps=None).n_steps_ == K


def test_a_few_labels_name_the_steps_and_the_rest_are_still_found():
    names = np.array(["z", "", "a", "", "m", "1"])
    y = [names[labels] if index < 2 else None for index, labels in enumerate(DATA.labels)]
    y[0][-1] = "z" if y[0][-1] != "z" else "a"  # Even against the evidence, a given label stands.
    segmenter = fit(DATA.recordings, y)
    assert segmenter.label_names_ == ["z", "unnamed 1", "a", "3", "m", "1"]
    assert compute_agreement(segmenter.labels_, DATA.labels) > 0.99
    assert segmenter.label_names_[segmenter.labels_[0][-1]] == y[0][-1]


def test_short_labelled_segments_name_whole_steps():
    y = [None] * len(DATA.labels)
    for index in (0, 1):
        y[index] = np.full(len(DATA.labels[index]), "", "U8")
        for step, start, end in zip(*find_segments(DATA.labels[index]), strict=True):
            y[index][(start + end) // 2 :][:6] = f"step {step}"
    segmenter = fit(DATA.recordings, y)
    assert segmenter.label_names_ == [f"step {step}" for step in range(K)]
    assert compute_agreement(segmenter.labels_, DATA.labels) > 0.99


def test_labels_join_steps_that_look_nothing_alike():
    data = generate(n_steps=K + 1)
    merged = [np.maximum(labels, 1) for labels in data.labels]
    y = [labels if index < 3 else None for index, labels in enumerate(merged)]
    segmenter = fit(data.recordings, y)
    named = np.array(segmenter.label_names_, int)[np.concatenate(segmenter.labels_)]
    assert np.mean(named == np.concatenate(merged)) > 0.98


def test_boundary_intervals_cover_under_correlated_noise():
    data, covered = generate(noise=1.5, correlation=0.8), []
    labels = fit(data.recordings).labels_
    for rows, truth in zip(boundary_intervals(data.recordings, labels), data.labels, strict=True):
        for start in find_segments(truth).starts[1:]:
            _, low, high = rows[abs(rows[:, 0] - start).argmin()]
            covered.append(low <= start <= high)
    assert 0.8 < np.mean(covered) < 0.98


@pytest.mark.parametrize(
    ("name", "n_steps", "minimum"), [("knot-tying", 7, 0.5), ("weizmann", 10, 0.8)]
)
def test_real_recordings_beat_an_equal_split(shared_data, name, n_steps, minimum):
    """An equal split scores 0.31 and 0.71."""
    directory = shared_data / "steps" / name
    paths = sorted((directory / "features").glob("*.npy"))
    truth = [(directory / "labels" / f"{path.stem}.txt").read_text().split() for path in paths]
    assert (
        score(fit([np.load(path) for path in paths], n_steps=n_steps).labels_, truth).mof > minimum
    )


def test_an_empty_step_keeps_the_posterior_finite(monkeypatch):
    def label_five_steps(*_):
        return [
            np.eye(K, dtype="f4")[np.concatenate([z[::3].clip(max=K - 2) for z in DATA.labels])]
        ]

    monkeypatch.setattr("stepseg.learning.pipeline.find_consensus", label_five_steps)
    monkeypatch.setattr("stepseg.learning.pipeline.choose_window_size", lambda *_: 3)
    segmenter = fit(DATA.recordings)
    assert all(np.isfinite(x).all() for x in segmenter.posterior_.values())
    assert score(segmenter.labels_, [z.clip(max=K - 2) for z in DATA.labels]).mof > 0.99
