import os
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings

from spotlink.cli import spotlink

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data that lies beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return folder


@pytest.fixture
def run_cli():
    """Run the command line in this process. Any exception but a clean exit fails the test."""

    def run(*arguments):
        return CliRunner().invoke(spotlink, [str(a) for a in arguments], catch_exceptions=False)

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI, only a test that needs Fiji may skip."""
    report = yield
    if os.environ.get("CI") and report.skipped and "SPOTLINK_FIJI" not in str(report.longrepr):
        report.outcome, report.longrepr = "failed", f"skipped in CI: {report.longrepr}"
    return report
