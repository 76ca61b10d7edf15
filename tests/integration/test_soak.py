"""The short form of bench/soak.py, whose rig fails if a copy is lost, wrong or doubled."""

from tests.rigs import soak


def test_nothing_is_lost_and_reloads_defer_nothing(folder, trained):
    with soak.rig(folder, trained, 3000) as rig:
        report = soak.soak(rig, range(800), 20, soak.reloads, 0.3)
        assert set(report.copies) == {"plain", "tagged", "released", "held", "refused"}
        assert not report.deferrals
        report = soak.soak(rig, range(800, 3000), 20, soak.faults, 0.5)
        assert {"SIGKILL", "SIGSTOP", "full disk", "MTA restart"} <= set(report.events)
        assert "is replaced" in rig.daemon.log.read_text()
