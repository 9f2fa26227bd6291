import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepseg.errors import InputError
from stepseg.files.recording import Reading
from stepseg.files.recordings import read_recordings

N = 40
VALUES = np.random.default_rng(0).normal(size=(N, 2)).round(3)
TABLE = pd.DataFrame(
    {"time": np.arange(N) / 4, "ax": VALUES[:, 0], "ay": VALUES[:, 1], "label": "walk"}
)
CLEAN = TABLE.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.csv", **options):
        text = content if isinstance(content, str) else content.to_csv(index=False)
        (tmp_path / name).write_bytes(text.encode())
        return read_recordings([tmp_path], Reading(**options))

    return read


def assert_clean(inputs):
    [recording] = inputs.recordings
    np.testing.assert_allclose(recording.features, VALUES)
    np.testing.assert_allclose(recording.edges, np.arange(N + 1) / 4, atol=1e-5)


VARIANTS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "  "),
    "spaces after commas": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "title": "Morning walk, 2 May\n\n" + CLEAN,
    "padded title": "Morning walk,,,\n,,,\n" + CLEAN,
    "details": "Device,Pixel 6\nRate,4\nExported,2024-01-02\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "units": f"{HEADER}\ns,m/s²,m/s²,\n{BODY}",
    "no units": f"{HEADER}\n-,-,-,-\n{BODY}",
    "groups": f",Accelerometer,,\n{CLEAN}",
    "NumPy's comment": "# " + CLEAN.replace(",", " "),
    "spare separators": CLEAN.replace("\n", ",\n") + ",,,,\n,,,,\n",
    "blank rows": CLEAN.replace("\n2.0,", "\n\n  \n,,,\n2.0,"),
    "pandas' index": TABLE.to_csv(),
    "R's row names": TABLE.set_index(TABLE.index + 1).to_csv(index_label=False),
    "no header": BODY,
    "no header or labels": BODY.replace(",walk", ""),
    "no date yet": TABLE.assign(time=(TABLE.time + 1.7e9) * (TABLE.time > 0)).to_csv(index=False),
    "numbered columns": "time,0,1,label\n" + BODY,
    "other columns": TABLE.assign(
        Subject=7, frame_no=range(N), ActivityID=[1, 2] * 20, note="ok", spare=np.nan
    ).to_csv(index=False),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(read, variant):
    assert_clean(read(VARIANTS[variant]))


def test_workbooks_parquet_and_gzip(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as workbook:
        pd.DataFrame(["Exported on Monday"]).to_excel(workbook, sheet_name="about")
        TABLE.to_excel(workbook, sheet_name="data", index=False, startrow=2)
    TABLE.set_index("time").to_parquet(tmp_path / "b.parquet")
    (tmp_path / "c.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    for path in tmp_path.iterdir():
        assert_clean(read_recordings([path]))
    assert [r.name for r in read_recordings([tmp_path]).recordings] == ["a", "b", "c"]


STAMPS = pd.date_range("2024-02-01 23:59:55", periods=N, freq="250ms")
CLOCKS = {
    "Time (ms)": 250 * np.arange(N),
    "timestamp": 1_700_000_000_000 + 250 * np.arange(N),
    "epoch": 1_700_000_000 + np.arange(N) / 4,
    "sensorTimestamp": 53_000_000_000_000 + 250_000_000 * np.arange(N),
    "datetime": STAMPS.strftime("%Y-%m-%dT%H:%M:%S.%f+01:00"),
    "Date": STAMPS.strftime("%d/%m/%Y %H:%M:%S,%f"),
    "date_time": STAMPS.strftime("%m/%d/%Y %H:%M:%S.%f"),
    "TIME": STAMPS.strftime("%H:%M:%S.%f"),
    "Time": STAMPS.strftime("%Y-%m-%d %H:%M:%S"),  # Four rows share each second.
    "Timestamp": 45_353.5 + np.arange(N) / 4 / 86_400,  # A spreadsheet's days.
    "t": np.arange(N) / 4,
}


@pytest.mark.parametrize("name", CLOCKS)
def test_a_clock_gives_seconds_and_is_no_feature(read, name):
    assert_clean(read(TABLE.drop(columns="time").assign(**{name: CLOCKS[name]})))


def test_measurements_with_misleading_names_are_kept(read):
    names = ["reaction_time", "index_x", "phase", "steps", "T", "y", "to_person", "motor_id"]
    table = TABLE[["time"]].assign(**dict.fromkeys(names, VALUES[:, 0]))
    assert read(table).reading.columns == names


@pytest.mark.parametrize("top", ["", "Morning walk,\n,\n"])
def test_a_matrix_keeps_every_row_that_has_a_gap(read, top):
    [recording] = read(top + ",1.5\n2.5,3\n,\n4,5\n6,7\n").recordings
    expected = [[np.nan, 1.5], [2.5, 3], [np.nan, np.nan], [4, 5], [6, 7]]
    np.testing.assert_array_equal(recording.features, expected)


@pytest.mark.parametrize(
    "first",
    [
        "oops,0.5",
        "1.5,oops",
        "oops,0.5,1.5",
        "3,1,oops",
        "-1e-3,oops,2",
        "oops,bad,0.5",
        "oops,event,0.5",
    ],
)
def test_stray_text_in_the_first_row_of_a_matrix_does_not_make_it_a_header(read, first):
    width = first.count(",") + 1
    body = pd.DataFrame(np.resize(VALUES, (N, width))).to_csv(header=False, index=False)
    with pytest.raises(InputError, match="'oops' in data row 1"):
        read(f"Morning walk\n{first}\n{body}")


@pytest.mark.parametrize(
    "names", ["x,1,2", "x,10,20", "time,0.5,1.5", "x,2nd,3rd", "x,.1,.2,.3,.4,.5,.6,.7,.8"]
)
def test_columns_may_be_named_by_numbers(read, names):
    values = np.sort(np.resize(VALUES, (N, names.count(",") + 1)), axis=0)
    inputs = read(f"{names}\n" + pd.DataFrame(values).to_csv(header=False, index=False))
    assert inputs.reading.columns[-2:] == names.split(",")[-2:]
    assert inputs.recordings[0].n_frames == N


def test_stray_text_beside_rising_whole_numbers_is_no_header(read):
    with pytest.raises(InputError, match="'oops' in data row 1"):
        read("1,2,oops\n" + "1,3,0.5\n2,2,0.7\n" * 9)


def test_an_index_with_no_name_is_no_feature(read):
    [recording] = read(pd.DataFrame(VALUES).to_csv(header=False)).recordings
    np.testing.assert_allclose(recording.features, VALUES)


@pytest.mark.parametrize(
    ("odd", "cause"), [(BODY, "has no header"), ("id,age\n1,30.5\n2,41\n", "has a column 'age'")]
)
def test_the_file_that_is_unlike_the_rest_is_blamed(read, odd, cause):
    read(CLEAN, "a.csv"), read(CLEAN, "c.csv")
    with pytest.raises(InputError, match=rf"b\.csv: {cause}"):
        read(odd, "b.csv")


def test_files_that_cannot_be_read_are_counted_and_annotations_skipped(read, tmp_path):
    (tmp_path / "Annotations").mkdir()
    for name in ("b.xls", "Annotations/a.csv"):
        (tmp_path / name).write_text("start,end,label")
    assert f"1 file that stepseg cannot read, such as {tmp_path / 'b.xls'}" in read(CLEAN).notes[-1]


def test_columns_and_ignore_overrule(read):
    table = TABLE.assign(activity=np.arange(N) % 3)
    inputs = read(table)
    assert "Columns used (2): ax, ay" in inputs.notes
    assert "activity (label)" in inputs.notes[1]
    assert read(table, columns=["AY,activity"]).reading.columns == ["ay", "activity"]
    assert read(table, columns=["a?"], ignore=["ax"]).reading.columns == ["ay"]
    with pytest.raises(InputError, match=r"a\.csv: has no column 'az', only time, ax"):
        read(table, ignore=["az"])


def test_columns_are_matched_by_name_across_files(read):
    read(CLEAN)
    first, second = read(TABLE.iloc[:, ::-1].rename(columns=str.upper), "b.csv").recordings
    np.testing.assert_array_equal(first.features, second.features)
    with pytest.raises(InputError, match=r"c\.csv: has no column 'ay'"):
        read(TABLE.drop(columns="ay"), "c.csv")


def test_a_long_table_is_split_by_its_recording_columns(read):
    parts = [TABLE.assign(subject=s, trial=t) for s in ("01", "NA") for t in (1, 2)]
    long = pd.concat(parts).sort_values("time", kind="stable")
    inputs = read(long)
    assert [r.name for r in inputs.recordings] == ["01-1", "01-2", "NA-1", "NA-2"]
    for recording in inputs.recordings:
        np.testing.assert_allclose(recording.features, VALUES)
    by_trial = read(long, recording_column=["trial"]).recordings
    assert [(r.name, r.n_frames) for r in by_trial] == [("1", 2 * N), ("2", 2 * N)]
    assert len(read(long, recording_column=[]).recordings) == 1


def test_deeplabcut_points_are_features_unless_they_are_guesses(read):
    names = [["DLC"], ["nose", "tail"], ["x", "y", "likelihood"]]
    columns = pd.MultiIndex.from_product(names, names=["scorer", "bodyparts", "coords"])
    values = np.hstack([VALUES, np.ones((N, 1))] * 2)
    values[3, 5] = 0.01
    inputs = read(pd.DataFrame(values, columns=columns).to_csv())
    assert inputs.reading.columns == ["nose_x", "nose_y", "tail_x", "tail_y"]
    expected = np.hstack([VALUES] * 2)
    expected[3, 2:] = np.nan
    np.testing.assert_allclose(inputs.recordings[0].features, expected)


def test_empty_cells_are_counted_as_missing(read):
    table = TABLE.astype(object)
    table.loc[0, "ax"], table.loc[5, "ay"], table.loc[6, "ay"] = "", "n/a", "#DIV/0!"
    table.loc[7, "time"] = ""
    [recording] = read(table).recordings
    assert np.argwhere(np.isnan(recording.features)).tolist() == [[0, 0], [5, 1], [6, 1]]
    assert recording.n_missing == 3
    assert recording.edges[7] == 1.75


@given(st.integers(0, 10**6))
def test_jitter_lost_rows_and_a_pause_leave_every_row_as_it_is(tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    times = (np.arange(600) + rng.uniform(0, 0.4, 600)) / 50 + 3600 * (np.arange(600) > 300)
    times = times[rng.random(600) > 0.05]
    path = tmp_path_factory.mktemp("jitter") / "a.csv"
    pd.DataFrame({"time": times, "x": rng.normal(size=len(times))}).to_csv(path, index=False)
    [recording] = read_recordings([path]).recordings
    assert len(recording.features) == recording.n_frames == len(times)
    np.testing.assert_allclose(recording.edges[:-1], times)


def test_recordings_at_different_rates_come_to_one(read):
    for name, rate in (("a", 50), ("b", 100), ("c", 50), ("d", 25), ("e", 50)):
        times = np.arange(4 * rate) / rate
        inputs = read(pd.DataFrame({"time": times, "x": np.sin(times)}), f"{name}.csv")
    assert inputs.reading.model_rate == pytest.approx(50)
    for recording in inputs.recordings:
        assert len(recording.features) in (199, 200)
        at_frames = recording.by_frame(recording.features[:, 0])
        np.testing.assert_allclose(at_frames, np.sin(recording.edges[:-1]), atol=0.011)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no frames"),
        (HEADER + "\n", "no frames"),
        (CLEAN.replace(str(VALUES[0, 0]), "about 1"), "'about 1' in data row 1"),
        (CLEAN.replace(str(VALUES[30, 1]), "1.2.3"), "'1.2.3' in data row 31"),
        (CLEAN + BODY, "goes back in data row 41"),
        (CLEAN.replace(".", ","), "4 names above 7 columns"),
        (CLEAN + BODY * 6 + "1,2,3,4,5,6\n", "too many cells"),
        ("x\n1,5\n2,25\n", "decimal"),
        (TABLE.assign(sensor=["acc", "gyro"] * 20).to_csv(), "take turns .* acc, gyro"),
        ("name,town\nAda,Leeds\n", "no column of measurements"),
    ],
    ids=lambda value: value[-24:],
)
def test_an_unclear_table_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=rf"a\.csv: .*{message}"):
        read(content)


def test_a_real_raw_signal_reads_the_same_from_a_table(shared_data, read):
    values = np.load(shared_data / "steps/hapt-raw/features/exp01_user01.npy").astype(float)
    table = pd.DataFrame(values, columns=[f"{s}_{x}" for s in ("acc", "gyro") for x in "xyz"])
    inputs = read(table.assign(time=np.arange(len(table)) / 50))
    np.testing.assert_allclose(inputs.recordings[0].features, values, rtol=1e-9)
    assert inputs.reading.model_rate == pytest.approx(50)
