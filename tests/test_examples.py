"""The examples in the docs. The tutorial's are with the videos, and python.md's in test_docs.py."""

import re
import shutil

import matplotlib as mpl
import numpy as np
import pandas as pd

from stepseg.files.run import read_run


def with_the_demos_steps(text):
    """Another K would compile everything again."""
    return re.sub(r"(--steps |n_steps=)\d+", r"\g<1>6", text)


def test_the_readme(demo, run_examples, tmp_path):
    for name in ("recordings", "new-recordings"):
        shutil.copytree(demo / "features", tmp_path / name)
    recordings = [np.load(path) for path in sorted((demo / "features").iterdir())]
    given = {"recordings": recordings, "new": recordings}
    model = run_examples("README.md", given, edit=with_the_demos_steps)["model"]
    assert (read_run(tmp_path / "run").recordings[0].labels == model.labels_[0]).all()
    assert (tmp_path / "new-run" / "report.html").is_file()


def test_the_page_on_files(demo, run_examples, tmp_path):
    shutil.copytree(demo, tmp_path / "run")
    shutil.copytree(demo / "features", tmp_path / "new-recordings")
    (tmp_path / "logs").mkdir()
    for path in (demo / "features").iterdir():
        table = pd.DataFrame(np.load(path)).add_prefix("sensor_").assign(battery=0.5)
        table.to_parquet(tmp_path / "logs" / f"{path.stem}.parquet")
    labels = run_examples("docs/files.md")["labels"]
    assert np.mean(read_run(demo).recordings[0].labels == labels[0]) > 0.98
    assert "take cup" in (tmp_path / "elan" / "recording-00.eaf").read_text()


def test_the_page_on_the_report(demo, demo_model, run_examples, tmp_path):
    mpl.use("Agg")
    shutil.copytree(demo, tmp_path / "run")
    (tmp_path / "names.csv").write_text("step,name\n0,fetch\n")
    plots = run_examples("docs/report.md", {"model": demo_model, "truth": demo_model.labels_})[
        "plots"
    ]
    assert plots.plt.figure(3).axes[0].get_yticklabels()[0].get_text() == "fetch"
    plots.plt.close("all")
