"""The command, called in this process."""

from pathlib import Path

from support import FLAGS


def test_an_audit_ends_with_a_summary_and_its_report_can_be_written_again(invoke):
    quick = "--rounds", "3", "--seeds", "1", "--workers", "1", "--set", "explain.enabled=false"
    status, out, _ = invoke("audit", "--data", "people.csv", *FLAGS, *quick)
    report = Path("runs/people/report.html")
    assert status == 0
    assert "What fixes it?" in out
    assert str(report) in out
    first = report.read_bytes()
    report.unlink()
    assert invoke("report", "runs/people")[0] == 0
    assert report.read_bytes() == first
