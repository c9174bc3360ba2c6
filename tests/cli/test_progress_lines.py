"""Progress as it is written to a log, where there is no bar to redraw."""

from agent_self_improvement.cli.output.terminal import watching


def test_two_stages_that_alternate_are_each_named_once(capsys):
    with watching() as progress:
        for name in ("Baseline", "Candidates", "Candidates", "Baseline", "Candidates", "Testing", "Baseline"):
            progress.stage(name, 10)
    assert capsys.readouterr().err.split() == ["Baseline...", "Candidates...", "Testing...", "Baseline..."]
