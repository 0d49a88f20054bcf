import re
import time

from proofglass.core import progress


def test_without_a_terminal_long_work_prints_how_far_it_is_and_short_work_nothing(monkeypatch, capsys):
    with progress.heartbeat():
        list(progress.track(range(3), "Counting"))
    assert capsys.readouterr().err == ""

    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0.01)
    said = ""
    with progress.heartbeat():
        for step in progress.track(range(3), "Counting"):
            while step == 1 and "1 of 3" not in said:
                time.sleep(0.01)
                said += capsys.readouterr().err
    assert re.search(r"\[\d+ s\] Counting: 1 of 3, about \d+ s left\.", said)
