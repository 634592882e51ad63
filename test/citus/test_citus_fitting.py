"""The tests of fitting on shards, with Citus's tables."""

from test_fitting import *  # noqa: F401, F403
