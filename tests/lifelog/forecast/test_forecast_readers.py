import json
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stepseg.errors import InputError
from stepseg.lifelog.forecast import read_logs, weight_log
from stepseg.lifelog.forecast.readers.pmsys import read_training_load, read_wellness


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return path

    return write


def run(day, distance=5, unit="Kilometer", ms=1_500_000, **fields):
    entry = {"logId": day, "activityName": "Run", "startTime": f"07/{day:02}/20 07:00:00"}
    entry |= {"duration": ms, "activeDuration": ms}
    return (
        entry | ({} if distance is None else {"distance": distance, "distanceUnit": unit}) | fields
    )


def days(log):
    return log.rows.day.astype(str).tolist()


def test_miles_and_kilometres_give_one_pace(write):
    (log,) = read_logs(write("exercise-0.json", [run(1), run(2, 3.107, "Mile")]), "pace")
    assert log.rows.value == pytest.approx([300, 300], abs=0.02)
    assert days(log) == ["2020-07-01", "2020-07-02"]


def test_pace_comes_from_the_active_time(write):
    path = write("exercise-0.json", [run(17, 8.131483, ms=3_464_000, duration=6_999_000)])
    assert read_logs(path, "pace")[0].rows.value == pytest.approx([426.0], abs=0.01)


def test_impossible_runs_are_left_out_and_counted(write):
    bad = [run(5, None), run(6, 0), run(7, ms=4 * 3_600_000), run(8, 20, ms=4 * 3_600_000)]
    good = [run(1), run(2), run(3, activityName="Treadmill"), run(4, activityName="Walk")]
    (log,) = read_logs(write("exercise-0.json", good + bad), "pace")
    assert log.rows.treadmill.tolist() == [False, False, True]
    assert "2 runs with no distance" in log.notes[0] and "2 runs that are not" in log.notes[1]


def test_an_export_is_found_deep_down_and_is_one_person(write, tmp_path):
    write("me/activity/exercise-0.json", [run(1), run(2)])
    write("me/activity/exercise-100.json", [run(2), run(3)])
    write("me/activity/exercise-200.json", [run(4, None)])
    write("me/activity/exercise-300.json", [])
    write("me/activity/._exercise-0.json", "junk")
    write("me/sleep/sleep.json", "{")
    (log,) = read_logs(tmp_path, "pace")
    assert days(log) == ["2020-07-01", "2020-07-02", "2020-07-03"]


def test_pmdata_is_read_by_person_day_first_and_known_when_sent(write, tmp_path):
    header = "date,timestamp,meals,weight,glasses_of_fluid,alcohol_consumed\n"
    for person in ("p01", "p02"):
        write(
            f"{person}/googledocs/reporting.csv",
            header + '06/11/2019,06/12/2019 21:58:30,"Breakfast, Dinner",100,7,No\n'
            "07/11/2019,07/11/2019 20:00:00,Lunch,101,7,No\n"
            "08/11/2019,08/11/2019 20:00:00,Lunch,,7,No\n"
            "09/12/2019,09/11/2019 20:00:00,Lunch,102,7,No\n",
        )
        write(f"{person}/fitbit/exercise.json", [run(1, startTime="2019-11-01 14:56:32")])
    logs = read_logs(tmp_path, "weight")
    assert [log.name for log in logs] == ["p01", "p02"]
    assert days(logs[0]) == ["2019-11-06", "2019-11-07", "2019-11-09"]
    assert logs[0].known_by(np.datetime64("2019-12-05")).rows.value.tolist() == [101, 102]
    assert len(logs[0].known_by(np.datetime64("2019-12-06")).rows) == 3
    assert [days(log) for log in read_logs(tmp_path, "pace")] == [["2019-11-01"]] * 2


def test_pmsys(write):
    wellness = write(
        "wellness.csv",
        "effective_time_frame,fatigue,mood,readiness,sleep_duration_h,sleep_quality,stress\n"
        "2019-11-01T08:31:40.751Z,2,3,5,6,3,4\n",
    )
    sessions = write(
        "srpe.csv",
        "end_date_time,activity_names,perceived_exertion,duration_min\n"
        "2019-11-05T22:51:54.710Z,\"['individual', 'running']\",7,30\n",
    )
    assert read_wellness(wellness).loc["2019-11-01"].stress.tolist() == [4]
    assert read_training_load(sessions).tolist() == [210]


@pytest.mark.parametrize(("weight", "bmi"), [(176.4, 24.7), (80.0, 24.7), (176.4, None)])
def test_fitbit_weights_are_pounds_unless_the_bmi_says_not(write, weight, bmi):
    entry = {"logId": 1, "weight": weight, "bmi": bmi, "date": "08/04/17", "time": "23:59:59"}
    (log,) = read_logs(write("weight-2017-08-01.json", [entry]), "weight")
    assert log.rows.value == pytest.approx([80], abs=0.02) and days(log) == ["2017-08-04"]


@pytest.mark.parametrize(
    "text",
    [
        "date,weight\n2024-03-01,72.5\n2024-03-13,73",
        "My weights\n\nDatum;Gewicht (kg)\n13.03.2024;73\n;\n01.03.2024;72,5",
        'DATE,WEIGHT\n01/03/2024,"72,5"\n13/03/2024,73\nAverage,72.75',
        "Date\tWeight (lbs)\n3/1/24\t159.8\n3/13/24\t160.9",
        "day,weight,unit\n1 March 2024,72.5,kg\n13 Mar 2024,160.9,lb",
        "date,weight\n20240301,11 st 5.8 lb\n20240313,73kg",
        "timestamp,weight grams\n2024-03-01T07:00:00Z,72500\n2024-03-13T07:00:00Z,73000",
        "date,timestamp,weight\n2024-03-01,2024-02-29T23:30Z,７２.５\n2024-03-13,,73",
        "date,time,weight\n2024-03-01 22:00,22:00,72.5\n2024-03-13 23:30,,73",
        "date,time,weight\n2024-03-01,00:30 +01:00,72.5\n2024-03-13,11:30 PM,73",
        "date,weight\n2024-03-01,72,5\n2024-03-13,73",
        "date,weight,note\n2024-03-01,72,5\n2024-03-13,73,ill",
        "date,st,lb\n2024-03-01,11,5.8\n2024-03-13,11,6.9",
        "Date,Morning weight\n,lb\n2024-03-01,159.8\n2024-03-13,160.9",
        "date,weight\n2024-03-01,72.5\n2024-03-13,73\n2094-03-14,71",
        "date,goal weight,kg\n45352,60,72.5\n45364,60,73",
        "date,weight\n2024-03-01T00:30:00+01:00,72.5\n2024-03-13T23:30:00-08:00,73",
    ],
)
def test_weights_as_people_write_them(write, text):
    (log,) = read_logs(write("w.csv", text), "weight")
    assert days(log) == ["2024-03-01", "2024-03-13"]
    assert log.rows.value == pytest.approx([72.5, 73], abs=0.03)


@pytest.mark.parametrize(
    "text",
    [
        "Date,Type,Distance (km),Duration,Average Pace\n2024-03-13 10:00:00,Running,12,1:00:00,5:00"
        "\n2024-03-02 10:00:00,Cycling,30,1:00:00,2:00\n2024-03-01 10:00:00,Running,5,25:00,5:00",
        "Date,Type,Distance (mi),Duration\n2024-03-01,Running,3.107,25:00\n"
        "2024-03-13,Running,7.456,1:00:00",
        "date,type,km,min\n2024-03-01,Tempo,5,25\n2024-03-02,Crunches,1,5\n"
        "2024-03-13,TrailRun,12,60",
        "date,type,km,min\n2024-03-01,Run,5,25\n2024-03-02,Treadmill Walking,3,28\n"
        "2024-03-13,Treadmill,12,60",
        "date;km;minutes\n01.03.2024;5,0;25\n13.03.2024;12,0;60",
        "date,distance_m,duration_s\n2024-03-01,5000,1500\n2024-03-13,12000,3600",
        "date,distance,time\n2024-03-01,5 km,25m 0s\n2024-03-13,12 km,1h",
        "date,distance_km,duration\n2024-03-01,5,0:25\n2024-03-13,12,1:00",
        "date,time,distance_km,duration\n2024-03-01,07:30,5,1500\n2024-03-13,18:00,12,3600",
        "date,km,time\n2024-03-01,5,0,25'00\n2024-03-13,12,1h00",
        "date,type,km,time\n2024-03-01,parkrun,5,25:00:00\n2024-03-13,Easy 12k,12,1:00:00",
        "date,distance,time\n,mi,min\n2024-03-01,3.107,25\n2024-03-13,7.456,60",
        "date,miles,pace (min/mi)\n2024-03-01,3.107,8:03\n2024-03-13,7.456,8:03",
    ],
)
def test_runs_as_people_write_them(write, text):
    (log,) = read_logs(write("r.csv", text), "pace")
    assert days(log) == ["2024-03-01", "2024-03-13"]
    assert log.rows.value == pytest.approx([300, 300], abs=0.2)
    assert log.rows.km == pytest.approx([5, 12], abs=0.01)


def test_stray_weights_are_left_out_and_named(write):
    cells = ["72,5", "725", "72,4", "27,5", "72,6", "ill", "72,5"]
    text = "date;weight\n" + "".join(f"2024-03-0{i + 1};{x}\n" for i, x in enumerate(cells))
    (log,) = read_logs(write("w.csv", text), "weight")
    assert log.rows.value.tolist() == [72.5, 72.4, 72.6, 72.5]
    assert all(x in " ".join(log.notes) for x in ("725 kg on 2024-03-02", "27.5 kg", "'ill'"))


def test_a_person_column_separates_people(write):
    path = write("w.csv", "person,date,weight\na,2024-03-01,60\nb,2024-03-01,90\na,2024-03-02,61")
    assert {x.name: x.rows.value.tolist() for x in read_logs(path, "weight")} == {
        "a": [60, 61],
        "b": [90],
    }


@pytest.mark.parametrize("column", ["Person", "Name", "Id"])
def test_a_name_may_be_typed_in_any_case_or_only_once(write, column):
    names = ["Ann", "", "ann", *["Bo"] * 9]
    rows = "".join(f"{name},2024-03-{day + 1:02},70\n" for day, name in enumerate(names))
    logs = read_logs(write("w.csv", f"{column},date,weight\n{rows}"), "weight")
    assert {log.name: len(log.rows) for log in logs} == {"Ann": 3, "Bo": 9}


@pytest.mark.parametrize(("last", "seconds"), [("25.30", 1530), ("25.75", 1545)])
def test_a_point_parts_minutes_from_seconds_if_none_passes_59(write, last, seconds):
    times = [f"25.{5 * index:02}" for index in range(12)] + [last]
    rows = "".join(f"2024-03-{day + 1:02},5,{time}\n" for day, time in enumerate(times))
    (log,) = read_logs(write("r.csv", f"date,km,time\n{rows}"), "pace")
    assert log.rows.value[-1] == pytest.approx(seconds / 5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("date,weight\n01/02/2024,70", "--dates day-first"),
        ("date,weight\n13/02/2024,70\n02/14/2024,70", "write all dates one way"),
        ("date,weight\n2024-01-02,180", "--unit kg or --unit lb"),
        ("date,weight\nMarch 3,70", "cannot read the date 'March 3'"),
        ("date,weight,unit\n2024-01-02,70,cm", "not a unit of weight"),
        ("date,steps\n2024-01-02,70", "no columns for a date and a weight"),
        ("date,weight\n", "too little data"),
        ("", "is empty"),
    ],
)
def test_what_is_unclear_is_refused_by_name(write, text, message):
    with pytest.raises(InputError, match=f"w.csv.*{message}"):
        read_logs(write("w.csv", text), "weight")


def test_options_settle_what_a_table_leaves_open(write):
    path = write("w.csv", "date,weight\n01/02/2024,180")
    (log,) = read_logs(path, "weight", unit="lb", dates="month-first")
    assert days(log) == ["2024-01-02"] and log.rows.value == pytest.approx([81.647], abs=1e-3)


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2024, 1, 1)),
    st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y %H:%M", "%m/%d/%y", "%d.%m.%Y", "%b %d, %Y", "%Y/%m/%d"]
    ),
)
def test_any_spelling_of_a_fortnight_gives_its_days(tmp_path_factory, start, spelling):
    times = [start + timedelta(day) for day in range(14)]
    path = tmp_path_factory.mktemp("dates") / "w.csv"
    path.write_text("date;weight\n" + "".join(f"{time:{spelling}};70\n" for time in times))
    assert days(read_logs(path, "weight")[0]) == [f"{time:%Y-%m-%d}" for time in times]


def test_rounding_is_inferred_from_earlier_values_alone():
    kg = [70, 71, 70.5, 70.2, 70, 70, 70, 70, 70]
    log = weight_log(np.datetime64("2024-01-01") + np.arange(9), kg)
    assert log.rows.step.tolist() == [1, 1, 0.5, 0.1, 0.1, 0.1, 0.1, 0.1, 1]


def test_real_exports(shared_data):
    runner, walker = read_logs(shared_data / "lifelog" / "fitbit-export", "pace")
    assert (len(runner.rows), len(walker.rows)) == (6, 0)
    (log,) = read_logs(shared_data / "lifelog" / "runkeeper", "pace")
    assert len(log.rows) == 459 and log.rows.value[-1] == pytest.approx(3520 / 10.44)
