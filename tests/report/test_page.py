import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest

from stepseg.files.run import read_run

HOSTILE = "<img src=x onerror=alert(1)>"
BLUE, ORANGE = [0x44, 0x77, 0xAA, 255], [0xEE, 0x99, 0x33, 255]


def pixel(page, recording, across, down):
    return page.locator(f"#recording-{recording} canvas").evaluate(
        "(c, [x, y]) => [...c.getContext('2d').getImageData(x * c.width, y, 1, 1).data]",
        [across, down],
    )


def test_hostile_names_are_shown_as_text(make_run, open_report):
    closing = "</script><script>alert(2)</script>"
    truth = {0: np.array([HOSTILE, closing])}
    page = open_report(make_run({HOSTILE: [0, 1], closing: [1, 0]}, [closing, "<!--"], truth=truth))
    assert page.locator(".row span").all_inner_texts() == [HOSTILE, closing]
    assert HOSTILE in page.inner_text("#least-usual")
    assert HOSTILE in page.inner_text("#steps")
    page.hover("#recording-0 canvas", position={"x": 5, "y": 5})
    assert f"truth: {HOSTILE}" in page.inner_text("#tip")
    page.fill("[data-rename='1']", HOSTILE)
    assert page.locator(".legend .step").all_inner_texts() == [closing, HOSTILE]
    assert page.locator("img").count() == 0


def test_a_timeline_shows_steps_doubt_and_truth(make_run, open_report):
    confidence = np.repeat([1, 1, 0.5, 1], 25)
    truth = {0: np.repeat(["a", "b"], [40, 60])}
    run = make_run({"a": [0] * 50 + [1] * 50}, ["0", "1"], 10, confidence, truth)
    page = open_report(run)
    assert pixel(page, 0, 0.45, 2) == BLUE
    assert pixel(page, 0, 0.45, 20) == ORANGE
    assert pixel(page, 0, 0.6, 2)[3] < 64
    assert pixel(page, 0, 0.6, 14) == pixel(page, 0, 0.9, 2) == ORANGE
    assert "90.0%" in page.inner_text("#against-the-truth")


def test_names_typed_in_the_page_reach_the_run(make_run, open_report, stepseg, tmp_path):
    run = make_run({"a": [0, 1]}, ["0", "1"])
    page = open_report(run)
    page.fill("[data-rename='0']", '=cut, "dice"')
    page.reload()
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as(tmp_path / "names.csv")
    assert stepseg("rename", run, tmp_path / "names.csv").code == 0
    assert (run / "labels" / "a.txt").read_text() == '=cut, "dice"\n1\n'
    page = open_report(run)
    assert page.inner_text("#durations .step") == '=cut, "dice"'
    assert page.is_hidden("#saving")


def test_only_the_rows_in_view_of_a_thousand_are_drawn(make_run, open_report):
    rng = np.random.default_rng(0)
    labels = {f"r{i:04}": np.repeat([0, 1, 2], rng.integers(90, 110, 3)) for i in range(1000)}
    labels["r0900"] = labels["r0900"][::-1]
    page = open_report(make_run(labels, ["0", "1", "2"]))
    assert page.locator("canvas:not([width='0'])").count() < 100
    page.click("#least-usual a")
    page.wait_for_selector("#recording-900 canvas:not([width='0'])")
    assert pixel(page, 900, 0.7, 5) == BLUE
    page.fill("#filter", "R099")
    assert page.locator(".row:visible").count() == 10


def test_short_recordings_are_stretched_beside_a_very_long_one(make_run, open_report):
    page = open_report(make_run({"a": [0, 1], "b": [0, 1], "c": [0] * 5000}, ["0", "1"]))
    assert pixel(page, 0, 0.75, 5) == ORANGE


def test_zooming_finds_one_step_among_thousands(make_run, open_report):
    labels = np.repeat(np.arange(4000) % 2, 5)
    labels[15_000:15_005] = 2
    page = open_report(make_run({"a": labels}, ["0", "1", "rare"]))
    box = page.locator("#recording-0 canvas").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 5)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -400)
    page.wait_for_selector("#position")
    assert float(page.input_value("#position")) == pytest.approx(1 / 4, abs=0.01)

    page.fill("#zoom", "1")  # Ten frames fill the width.
    page.fill("#position", f"{15_000 / 19_990:.8f}")
    assert pixel(page, 0, 0.75, 5) == ORANGE
    page.hover("#recording-0 canvas", position={"x": box["width"] / 4, "y": 5})
    assert "step rare, 15,000 to 15,005 frames" in page.inner_text("#tip")


def test_a_fit_shows_its_order_durations_and_diagnostics(demo, open_report):
    page = open_report(demo)
    xarray = pytest.importorskip("xarray")
    rho = xarray.load_dataset(demo / "posterior.nc", group="posterior")["rho"][..., 0].values
    keeps = np.mean(1 / np.exp(-rho[..., None] * np.arange(6)).sum(axis=-1))
    assert page.inner_text("#usual-order td:nth-child(2)") == f"{keeps:.0%}"
    seconds = pd.read_csv(demo / "recordings.csv")["seconds_0"]
    median = float(page.inner_text("#durations td:nth-child(2)"))
    assert median == pytest.approx(seconds[seconds > 0].median(), abs=0.051)
    assert "R-hat" in page.inner_text("#diagnostics")


def test_the_plots_for_notebooks_show_the_same_run(demo, demo_model):
    mpl.use("Agg")
    from stepseg.report import plots

    segmenter, first = demo_model, read_run(demo).recordings[0].labels
    axes = [plots.plot_timelines(segmenter, segmenter.labels_), plots.plot_timelines(demo)]
    for ax in axes:
        is_blue = (ax.images[0].get_array()[7] == BLUE).all(axis=1)
        assert is_blue.mean() == pytest.approx(
            (first == 0).sum() / max(map(len, segmenter.labels_)), abs=0.01
        )
    axes += [plots.plot_order(segmenter), plots.plot_order(demo)]
    np.testing.assert_allclose(*(ax.lines[0].get_xdata() for ax in axes[2:]), atol=0.05)
    axes += [plots.plot_durations(segmenter), plots.plot_trace(segmenter, step=0)]
    totals = [np.sum(labels == 0) for labels in segmenter.labels_ if 0 in labels]
    assert axes[4].collections[0].get_offsets()[:, 0].tolist() == totals
    np.testing.assert_array_equal(
        axes[5].lines[1].get_ydata(), segmenter.posterior_["rho"][1, :, 0]
    )
    for ax in axes:
        ax.figure.canvas.draw()
    plots.plt.close("all")
