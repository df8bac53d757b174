"""A run through bad rows, errors and killed processes at real sites."""

from deployed import MARKER, local_run
from support import table_bytes


def test_the_preflight_names_each_site_and_column_that_differs(refused):
    said, errors = refused
    assert "Site 'north' cannot take part: it has no column 'origin'" in said
    assert "Site 'south' cannot take part: its column 'origin' has a value that is not" in said
    assert "Site 'St Mary' cannot" not in said
    assert MARKER in errors


def test_an_exception_at_a_site_stops_the_run_by_name(failed):
    said, errors = failed
    assert "Site 'south' failed. Its errors.log has the cause." in said
    assert f"ValueError: {MARKER}" in errors


def test_a_run_survives_a_killed_node_superlink_and_coordinator_and_an_absent_site(world, battered):
    assert "Away for over 1 s: site 'south'" in battered.absent
    assert "Resuming" in battered.resumed
    expected = local_run(world, seeds=2, rounds=12, strategy="fedopt,ditto")
    assert expected.experiment.privacy.secure
    assert table_bytes(battered.path) == table_bytes(expected.path)
