"""What every Python test gets, under Bazel and under plain pytest."""

from hypothesis import HealthCheck, settings

pytest_plugins = ["testkit.fixtures", "testkit.isolation", "testkit.selection"]

# A result must depend on the code alone: not on chance, earlier runs or a busy machine.
settings.register_profile(
    "repeatable", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("repeatable")
