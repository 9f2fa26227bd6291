"""Everything that a user waits for: each feature, through each interface, at two sizes.

Every row starts a fresh process with empty caches; only the pretrained models are already on disk.

  interface   cold                                    warm
  command     the whole command                       the whole command again
  python      imports, loading and the first call     a second call
  web         from starting to the first answer       the median later answer

Memory is the larger peak of the two, on the host. Inputs are recordings × frames × dims. It uses
the cores and the GPU that it finds, so for one core start it with `taskset -c 0`. It needs Unix.
"""

import argparse
import compileall
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from importlib.util import find_spec
from pathlib import Path

from benchmarks.common import make_parser
from benchmarks.waits.features import FEATURES
from benchmarks.waits.timing import SkippedError, in_own_process, run_command, run_python

SIZES = ("small", "large")
# At the large size, Python would repeat these commands' minutes of work and tell little more.
LONG = ("segment once", "segment paper", "choose K", "video", "index", "forecast")
EXTRAS = {"video": ("av", "torch", "transformers"), "lifelog": ("onnxruntime", "rapidocr")}
_DEVICES = """
import importlib.util, jax
print(f"JAX on {jax.device_count()} × {jax.devices()[0].device_kind}", end="")
if importlib.util.find_spec("torch"):
    from stepseg.embeddings.video import choose_device
    print(f", PyTorch on {choose_device()[0]}", end="")
"""


def _prepare(name, size, folder):
    from benchmarks.waits import inputs

    if not (folder / ".ready").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        with redirect_stdout(io.StringIO()):
            getattr(inputs, name)(folder, size)
        (folder / ".ready").touch()
    return inputs.describe(name, size), inputs.SHAPES.get(name, inputs.FITTED)[size][-1]


def rows():
    for name, feature in FEATURES.items():
        for size in SIZES if feature.inputs else SIZES[:1]:
            interfaces = (x for x in ("command", "python", "web") if getattr(feature, x))
            yield from ((name, interface, size) for interface in interfaces)


def measure(name, interface, size, work, prepared):
    feature = FEATURES[name]
    if feature.extra and not all(map(find_spec, EXTRAS[feature.extra])):
        raise SkippedError(f"needs the {feature.extra} extra")
    folder, (inputs, n_steps) = work / f"{feature.inputs}-{size}", ("", None)
    if feature.inputs:
        if folder not in prepared:
            prepared[folder] = in_own_process(_prepare, feature.inputs, size, folder)
        inputs, n_steps = prepared[folder]
    run = {"command": run_command, "python": run_python, "web": feature.web}[interface]
    with tempfile.TemporaryDirectory(dir=work) as out:
        cold, warm, peak = run(feature, {"i": str(folder), "o": out, "k": n_steps}, Path(out))
    return {"input": inputs, "cold_s": cold, "warm_s": warm, "peak_gb": peak}


def describe_device():
    from stepseg._utils.threads import count_usable_cores

    facts = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    processor = re.search(r"model name\s*: (.*)|$", facts)[1] or os.uname().machine
    libraries = subprocess.check_output([sys.executable, "-c", _DEVICES], text=True)
    return f"{count_usable_cores()} × {processor}; {libraries}"


def as_markdown(row):
    cells = [row["feature"], row["interface"], row.get("input", row["size"])]
    if "skipped" in row:
        cells += [f"skipped: {row['skipped']}", "", ""]
    else:
        figures = (row[name] for name in ("cold_s", "warm_s", "peak_gb"))
        cells += ["" if x is None else f"{x:.{1 if x >= 3 else 2}f}" for x in figures]
    return "| {:15} | {:9} | {:27} | {:>8} | {:>8} | {:>9} |".format(*cells)


def main():
    parser = make_parser(__doc__)
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    parser.add_argument(
        "--rows",
        default="",
        metavar="REGEX",
        help="only rows whose 'feature interface size' it matches, as in 'score|video command'",
    )
    parser.add_argument("--all", action="store_true", help="add the long, large Python rows")
    parser.add_argument("--work", type=Path, metavar="DIR", help="keep the inputs here, for reuse")
    args = parser.parse_args()
    chosen = [row for row in rows() if re.search(args.rows, " ".join(row))]
    if not args.all:
        chosen = [row for row in chosen if row[0] not in LONG or row[1:] != ("python", "large")]
    if not chosen:
        parser.error(f"no row matches; the features are {', '.join(FEATURES)}")
    compileall.compile_dir(Path(find_spec("stepseg").origin).parent, quiet=1)  # As pip does.
    device, results, prepared = describe_device(), [], {}
    if not args.json:
        print(f"{device}\n\n| feature | interface | input | cold (s) | warm (s) | peak (GB) |")
        print("|---|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        work = (args.work or Path(scratch)).absolute()
        work.mkdir(parents=True, exist_ok=True)
        for name, interface, size in chosen:
            row = {"feature": name, "interface": interface, "size": size}
            try:
                results.append(row | measure(name, interface, size, work, prepared))
            except SkippedError as reason:
                results.append(row | {"skipped": str(reason)})
            if not args.json:
                print(as_markdown(results[-1]), flush=True)
    if args.json:
        print(json.dumps({"device": device, "rows": results}))
