import signal

import pytest
from hypothesis import HealthCheck, settings
from outside import SHARED

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("the real data sets in ../shared/data are absent")
    return SHARED / "data"


# A shell turns Ctrl-C off in a background job, and the commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Likewise nohup and the hang-up signal. A handler that does nothing is not inherited.
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)
