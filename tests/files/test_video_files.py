import json
import shlex
import shutil
from fractions import Fraction

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, shift

from stepseg.embeddings.motion import GAIN, compute_motion
from stepseg.embeddings.video import VideoEncoder, VideoSettings, configure_encoder
from stepseg.errors import InputError
from stepseg.files.recording import Reading
from stepseg.files.recordings import read_recordings
from stepseg.files.run import read_run
from stepseg.files.video.pretrained import load_encoder

av = pytest.importorskip("av", reason="needs the video extra")
transformers = pytest.importorskip("transformers", reason="needs the video extra")

from stepseg.files.video.decoding import make_resizer, sample_pictures  # noqa: E402

CODECS = {"mp4": "libx264", "mov": "libx264", "avi": "mpeg4", "mkv": "libx264", "webm": "libvpx"}
COLOURS = np.array([[200, 40, 40], [40, 200, 40], [40, 40, 200]])


def write_video(path, pictures, times=None, rotation=0):
    """At 25 frames a second, or at the given times in milliseconds."""
    with av.open(str(path), "w") as container:
        exact = {"qmin": "1", "qmax": "1"} if path.suffix == ".avi" else {}
        stream = container.add_stream(CODECS[path.suffix[1:]], 25, options={"bf": "2", **exact})
        stream.height, stream.width = pictures[0].shape[:2]
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture, np.uint8), "rgb24")
            frame.pts = index if times is None else times[index]
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def greys(n):
    return np.broadcast_to(4 * np.arange(n)[:, None, None, None], (n, 48, 64, 3))


@pytest.fixture(scope="module")
def tiny_model(tmp_path_factory):
    """DINOv2's architecture with a few random weights, which is enough to tell colours apart."""
    transformers.set_seed(0)
    config = transformers.Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
    config.initializer_range = 0.2
    transformers.Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("model"))
    return str(folder)


@pytest.fixture
def encoded(monkeypatch, tmp_path):
    """Counts the videos that are encoded, under an empty cache."""
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / ".cache")
    calls, encode = [], VideoEncoder.encode
    monkeypatch.setattr(VideoEncoder, "encode", lambda *args: calls.append(1) or encode(*args))
    return calls


@pytest.mark.parametrize("suffix", CODECS)
def test_each_container_gives_the_frame_on_show_at_each_tick(tmp_path, suffix):
    edges = []
    pictures = list(
        sample_pictures(write_video(tmp_path / f"a.{suffix}", greys(50)), 10, 64, edges)
    )
    np.testing.assert_allclose(edges, np.arange(51) / 25, atol=1e-3)
    np.testing.assert_allclose([x.mean() for x in pictures], 4 * (np.arange(20) * 5 // 2), atol=2.5)


def test_a_title_in_another_encoding_does_no_harm(tmp_path):
    path = write_video(tmp_path / "a.avi", greys(50))
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "café".encode("latin-1")))
    assert len(list(sample_pictures(path, 10, 64, []))) == 20


def test_a_variable_frame_rate_is_sampled_by_time(tmp_path):
    times, edges = np.append(20 * np.arange(40), 800 + 250 * np.arange(8)), []
    path = write_video(tmp_path / "a.mp4", greys(48), times.tolist())
    pictures = list(sample_pictures(path, 10, 64, edges))
    np.testing.assert_allclose(edges[:-1], times / 1000, atol=1e-3)
    on_show = np.searchsorted(times, 100 * np.arange(26), "right") - 1
    np.testing.assert_allclose([x.mean() for x in pictures], 4 * on_show, atol=2.5)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_rotated_clip_comes_out_upright(tmp_path, turns):
    upright = np.zeros((64, 48, 3))
    upright[:16, :24] = 255
    path = write_video(tmp_path / "a.mov", [np.rot90(upright, -turns)] * 3, rotation=90 * turns)
    assert np.abs(next(sample_pictures(path, 10, 64, [])) - upright).mean() < 3


def test_motion_measures_a_known_shift():
    texture = gaussian_filter(np.random.default_rng(0).normal(size=(112, 140)), 4)
    texture = 128 + 50 * texture / texture.std()
    pair = np.stack([texture, shift(texture, (-0.5, 1), mode="nearest")]).clip(0, 255)
    flow = np.sinh(compute_motion(np.repeat(pair[..., None], 3, axis=3).astype(np.uint8))) / GAIN
    np.testing.assert_allclose(2 * np.median(flow.reshape(2, -1), axis=1), [1, -0.5], rtol=0.25)


def test_the_default_model_tells_scenes_apart():
    noise = np.random.default_rng(0).integers(0, 256, (112, 140, 3), np.uint8)
    frames = [noise] * 16 + [noise // 8] * 16
    features = load_encoder(VideoSettings()).encode(frames, make_resizer())
    assert features.shape == (16, 258)
    np.testing.assert_allclose(features[0], features[3], atol=0.1)
    assert np.abs(features[0] - features[-1])[:128].mean() > 0.3


def test_features_are_cached_by_content(tmp_path, tiny_model, encoded):
    reading = Reading(video={"model": tiny_model})
    [first] = read_recordings([write_video(tmp_path / "a.mp4", greys(50))], reading).recordings
    assert first.rows.tolist() == (np.arange(50) // 5).tolist()
    (tmp_path / "a.mp4").rename(tmp_path / "moved.mp4")
    write_video(tmp_path / "a.mp4", greys(1))
    changed, moved = read_recordings([tmp_path], reading).recordings
    assert (len(encoded), changed.n_frames) == (2, 1)
    np.testing.assert_array_equal(moved.features, first.features)

    first.preview.with_suffix(".npz").write_bytes(b"PK\3\4 cut short")
    read_recordings([tmp_path], reading)
    assert len(encoded) == 3


def test_an_interrupted_run_resumes(tmp_path, tiny_model, encoded, monkeypatch):
    reading, encode = Reading(video={"model": tiny_model}), VideoEncoder.encode
    for name, length in (("a", 30), ("b", 20), ("c", 10)):
        write_video(tmp_path / f"{name}.mp4", greys(length))

    def interrupted(encoder, pictures, resize):
        if len(encoded) == 2:
            next(pictures)
            raise KeyboardInterrupt
        return encode(encoder, pictures, resize)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("stepseg.embeddings.video.MAX_WORKERS", 1)
        patch.setattr(VideoEncoder, "encode", interrupted)
        read_recordings([tmp_path], reading)
    assert [r.n_frames for r in read_recordings([tmp_path], reading).recordings] == [30, 20, 10]
    assert len(encoded) == 3


@pytest.mark.parametrize("suffix", ["mp4", "avi", "mkv"])
def test_a_cut_video_is_named_before_any_is_encoded(tmp_path, tiny_model, encoded, suffix):
    write_video(tmp_path / "a.mp4", greys(9))
    noise = np.random.default_rng(0).integers(0, 256, (150, 48, 64, 3))
    whole = write_video(tmp_path / f"z.{suffix}", noise).read_bytes()
    (tmp_path / f"z.{suffix}").write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match=rf"z\.{suffix}: is"):
        read_recordings([tmp_path], Reading(video={"model": tiny_model}))
    assert not encoded


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--labels", "bad", "ends before it starts"),
        ("--truth", "bad", "ends before it starts"),
        ("--labels", "twice.txt", "'Cut' and 'cut'"),
        ("--steps", 101, "number of steps"),
        ("--set", "rho=1", "no hyperparameter"),
    ],
)
def test_bad_labels_and_settings_are_named_before_any_video_is_encoded(
    tmp_path, encoded, stepseg, monkeypatch, option, value, cause
):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.mp4", greys(9))
    (tmp_path / "bad").mkdir()
    (tmp_path / "bad" / "a.txt").write_text("5 2 cut\n")
    (tmp_path / "twice.txt").write_text("1 2 cut\n5 6 Cut\n")
    stepseg("segment", "a.mp4", option, value).assert_error(cause)
    assert not encoded


def save_model(directory, model_type, auto_class=transformers.AutoModel, **options):
    config = transformers.AutoConfig.for_model(model_type, **options)
    auto_class.from_config(config).save_pretrained(directory)
    return str(directory)


TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
CLASSIFIER = {"auto_class": transformers.AutoModelForImageClassification}


@pytest.mark.parametrize(
    ("model_type", "options", "expected_size"),
    [
        ("vit", TINY | CLASSIFIER, (144, 112)),  # Its checkpoint has no pooler.
        ("resnet", {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]}, (144, 112)),
        ("clip", {"vision_config": TINY, "text_config": TINY}, (160, 96)),
        ("vit_mae", TINY, (144, 112)),  # It has only tokens.
        ("levit", {"image_size": 64, "depths": [1, 1, 1]}, (64, 64)),  # It has one input size.
    ],
)
def test_other_architectures_give_reproducible_features(
    tmp_path, model_type, options, expected_size
):
    settings = VideoSettings(save_model(tmp_path, model_type, **options))
    first, second = load_encoder(settings), load_encoder(settings)
    assert first.compute_input_size(640, 480) == expected_size
    frames = np.random.default_rng(0).integers(0, 256, (2, *expected_size[::-1], 3), np.uint8)
    frames[1] //= 4
    embeddings = first.embed_frames(frames)
    scale = np.abs(embeddings).max()
    assert embeddings.shape == (2, 128)
    assert np.abs(embeddings[0] - embeddings[1]).max() > 0.05 * scale
    np.testing.assert_allclose(second.embed_frames(frames), embeddings, atol=0.02 * scale)


def test_the_image_processors_statistics_are_used(tmp_path, tiny_model):
    shutil.copytree(tiny_model, tmp_path, dirs_exist_ok=True)
    settings, embeddings = VideoSettings(str(tmp_path)), []
    for mean in (51, 153):
        statistics = {"image_mean": [mean / 255] * 3, "image_std": [0.5] * 3}
        (tmp_path / "preprocessor_config.json").write_text(json.dumps(statistics))
        frames = np.full((1, 28, 28, 3), mean + 50, np.uint8)
        embeddings.append(load_encoder(settings).embed_frames(frames))
    np.testing.assert_allclose(*embeddings, atol=1e-4)


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        ({"model_type": "bert"} | TINY, (), "takes no images"),
        ({"model_type": "timesformer"} | TINY, (), "cannot be loaded as an image encoder"),
        ({"model_type": "levit"}, ("--encoder-resolution", 64), "224 × 224"),
        ({"model_type": "vit"}, ("--encoder-rate", 0), "rate must be"),
        (None, (), "no such directory"),
    ],
)
def test_an_unusable_encoder_is_rejected_from_its_configuration(
    tmp_path, encoded, stepseg, monkeypatch, config, options, cause
):
    monkeypatch.setattr(transformers.AutoModel, "from_pretrained", lambda *_, **__: pytest.fail())
    model, video = tmp_path / "model", write_video(tmp_path / "a.mp4", greys(9))
    if config:
        model.mkdir()
        (model / "config.json").write_text(json.dumps(config))
    outcome = stepseg("extract", video, "--out", tmp_path / "out", "--encoder", model, *options)
    outcome.assert_error(cause)
    assert not (tmp_path / "out").exists()


def test_replaced_weights_give_new_features_and_invalidate_a_fit(tmp_path, encoded):
    video, model = write_video(tmp_path / "a.mp4", greys(20)), tmp_path / "model"
    reading = Reading(video=configure_encoder(save_model(model, "vit", **TINY)))
    first = read_recordings([video], reading)
    save_model(model, "vit", **TINY)
    [second] = read_recordings([video], reading).recordings
    assert not np.allclose(first.recordings[0].features, second.features)
    with pytest.raises(InputError, match="changed after the fit"):
        read_recordings([video], first.reading)


@pytest.mark.parametrize(("rate", "n_inputs", "n_rows"), [(0.5, 1, 10), (3, 6, 10), (25, 50, 50)])
def test_a_callable_gets_frames_at_the_given_rate_and_resolution(
    tmp_path, encoded, rate, n_inputs, n_rows
):
    video, shapes = write_video(tmp_path / "a.mp4", greys(50)), []

    def compute_mean_colours(frames):
        shapes.extend(frame.shape for frame in frames)
        return frames.mean(axis=(1, 2))

    settings = configure_encoder(compute_mean_colours, rate=rate, resolution=336)
    [recording], reading, _ = read_recordings([video], Reading(video=settings))
    assert shapes == [(294, 392, 3)] * n_inputs
    assert recording.features.shape == (n_rows, 3 + 130)
    if n_inputs > 1:
        expected = 4 * np.arange(40)
        np.testing.assert_allclose(
            recording.by_frame(recording.features[:, 0])[:40], expected, atol=15
        )
    with pytest.raises(InputError, match="Python callable"):
        read_recordings([video], reading)
    with pytest.raises(InputError, match="frames × dims"):
        read_recordings([video], Reading(video=settings | {"model": np.ravel}))


def test_extracted_features_read_as_their_videos_do(
    tmp_path, tiny_model, encoded, stepseg, snapshot
):
    (videos := tmp_path / "videos").mkdir()
    write_video(videos / "a.mp4", greys(50))
    write_video(videos / "b.mp4", greys(30))
    command = ("extract", videos, "--out", out := tmp_path / "out", "--encoder", tiny_model)
    assert stepseg(*command).code == 0
    np.testing.assert_allclose(np.load(out / "a.npz")["timestamps"], np.arange(10) / 5)
    actual = read_recordings([out])
    expected = read_recordings([videos], actual.reading)
    assert (actual.reading, len(encoded)) == (expected.reading, 2)
    for field in ("name", "features", "edges", "rows"):
        np.testing.assert_equal(
            *([getattr(x, field) for x in y.recordings] for y in (actual, expected))
        )
    assert [x.n_frames for x in read_recordings([out], Reading(rate=5)).recordings] == [10, 6]

    assert stepseg("extract", videos / "b.mp4", *command[2:], "--encoder-rate", 2).code == 0
    with pytest.raises(InputError, match=r"b\.npz: has other encoder settings"):
        read_recordings([out])
    np.savez(out / "a.npz", features=np.ones((3, 2)))
    before = snapshot(out)
    stepseg(*command).assert_error("a.npz", "would be lost")
    assert snapshot(out) == before


def test_features_are_paired_with_their_videos_and_with_truth_at_the_videos_rate(
    tmp_path, demo, encoded, stepseg
):
    name = "recording-00"
    features, truth = demo / "features" / f"{name}.npy", tmp_path / f"{name}.txt"
    labels = (demo / "truth" / truth.name).read_text().split()
    truth.write_text("\n".join(np.repeat(labels, 3)))
    command = ("apply", demo, features, "--videos", tmp_path, "--out", run := tmp_path / "run")
    write_video(tmp_path / "other.mp4", greys(9))
    stepseg(*command).assert_error(f"no video named {name}")
    video = write_video(tmp_path / f"{name}.mp4", greys(9))
    stepseg(*command).assert_error(video, "--rate")

    write_video(video, greys(11), [10 * len(labels) * index for index in range(11)])
    assert stepseg(*command, "--truth", truth, "--truth-rate", 30).code == 0
    assert read_run(run).recordings[0].video == str(video)
    page = (run / "report.html").read_text()
    assert all(text in page for text in ('id="preview-0"', f"../{name}.mp4", "image/jpeg"))
    assert not encoded


def test_the_documented_examples_run(tmp_path, tiny_model, encoded, run_examples):
    (tmp_path / "videos").mkdir()
    write_video(tmp_path / "videos" / "a.mp4", greys(10))
    option = f"--encoder {shlex.quote(tiny_model)} --out"
    run_examples("docs/video.md", edit=lambda text: text.replace("--out", option))
    assert np.load(tmp_path / "features" / "a.npz")["features"].shape == (2, 128 + 130)
    assert np.load(tmp_path / "colour-features" / "a.npz")["features"].shape == (2, 3 + 130)


def test_without_the_extra_it_says_how_to_install_it(tmp_path, stepseg, monkeypatch):
    monkeypatch.setattr("stepseg._utils.optional_dependencies.find_spec", lambda name: None)
    (tmp_path / "a.mp4").touch()
    stepseg("segment", tmp_path, "--steps", 2, "--out", tmp_path).assert_error(
        "pip install '.[video]'"
    )


def test_the_tutorial_goes_from_videos_to_a_report_that_plays_them(
    tmp_path, encoded, run_examples, open_report, monkeypatch
):
    rng, truth = np.random.default_rng(0), {}
    (videos := tmp_path / "videos").mkdir()
    (tmp_path / "truth").mkdir()
    for name in ("a #1.avi", "b.webm", "c.mp4"):
        stem = name.rpartition(".")[0]
        labels = truth[stem] = np.repeat([0, 1, 2], rng.integers(150, 200, 3))
        noise = rng.integers(0, 9, (len(labels), 1, 1, 3))
        write_video(videos / name, np.tile(COLOURS[labels, None, None] + noise, (1, 48, 64, 1)))
        np.savetxt(tmp_path / "truth" / f"{stem}.txt", labels, "%d")
    shutil.copytree(videos, tmp_path / "new-videos")
    monkeypatch.setattr("stepseg.embeddings.video.count_usable_cores", lambda: 2)
    run, new = tmp_path / "run", tmp_path / "new-run"

    def with_previews_beside_new_pages(command):
        if command[0] == "apply":
            monkeypatch.setattr("stepseg.report.page.MAX_EMBEDDED_BYTES", 0)

    run_examples("docs/tutorial.md", before=with_previews_beside_new_pages)
    assert len(encoded) == 3
    assert read_run(new).names == ["boil", "add tea", "pour"]
    assert "add tea" in (tmp_path / "elan" / "c.eaf").read_text()
    for recording in read_run(run).recordings + read_run(new).recordings:
        assert np.mean(recording.labels == truth[recording.name]) > 0.85

    def play_middle_step(page, index):
        """The width of the video that plays."""
        canvas = page.locator(f"#recording-{index} canvas")
        canvas.click(position={"x": 0.45 * canvas.bounding_box()["width"], "y": 5})
        video = page.locator("video")
        video.evaluate("v => new Promise(done => v.addEventListener('timeupdate', done))")
        start = np.argmax(read_run(run).recordings[index].labels == 1) / 25
        assert start - 0.5 < video.evaluate("v => v.currentTime") < start + 5
        return video.evaluate("v => v.videoWidth")

    # No browser plays AVI, so its preview stands in: beside the page, or inside a lone copy of it.
    assert [play_middle_step(open_report(new), index) for index in (0, 1)] == [256, 64]
    (alone := tmp_path / "sent" / "by mail").mkdir(parents=True)
    shutil.copy(run / "report.html", alone)
    page = open_report(alone)
    assert play_middle_step(page, 1) == 256
    mean_colours = page.locator(".stills img:first-child").evaluate_all(
        """images => images.map(image => {
            const pen = new OffscreenCanvas(1, 1).getContext("2d");
            pen.drawImage(image, 0, 0, 1, 1);
            return [...pen.getImageData(0, 0, 1, 1).data.slice(0, 3)];
        })"""
    )
    np.testing.assert_allclose(mean_colours, COLOURS, atol=30)
