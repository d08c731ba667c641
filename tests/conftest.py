"""What all tests share."""

import pytest
from hypothesis import HealthCheck, settings

import compositecd as cd

# Property tests are seeded, and keep nothing between runs.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture
def interpreted():
    """For tiny data, where compiling a new combination of parts would take far longer."""
    with cd.interpreted():
        yield
