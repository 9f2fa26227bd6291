from itertools import count

from threadpoolctl import threadpool_info, threadpool_limits

from stepseg._utils.threads import count_usable_cores, map_in_threads, submit_in_threads


def blas_threads(*_):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_numpy_has_one_thread_during_the_work_alone():
    import numpy  # noqa: F401

    with threadpool_limits(2):
        assert map_in_threads(blas_threads, "a", "b") == [{1}]
        assert [outcome.result() for _, outcome in submit_in_threads(blas_threads, "a")] == [{1}]
        assert blas_threads() == {2}


def test_outcomes_come_in_order_and_few_items_are_taken_ahead():
    items = count()
    outcomes = submit_in_threads(lambda x: x * x, items)
    assert [next(outcomes)[1].result() for _ in range(4)] == [0, 1, 4, 9]
    outcomes.close()
    assert next(items) == 4 + 2 * count_usable_cores()
