"""Collection rules for the tests and for the doctests in the package."""

import os
import re
from importlib.util import find_spec

import pytest

# `--doctest-modules` imports every module, and these import PyAV.
collect_ignore = [] if find_spec("av") else ["stepseg/files/video", "stepseg/report/thumbnails.py"]


def fail_unexpected_skip(report):
    """If STEPSEG_ALLOWED_SKIPS is set, a skip whose reason does not match that regex fails."""
    pattern = os.environ.get("STEPSEG_ALLOWED_SKIPS")
    if pattern and report.skipped and not re.search(pattern, reason := report.longrepr[-1]):
        report.outcome, report.longrepr = "failed", f"not in STEPSEG_ALLOWED_SKIPS: {reason}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_unexpected_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_unexpected_skip((yield))
