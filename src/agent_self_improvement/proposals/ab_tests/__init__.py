"""Live A/B tests: trials before an activation, and the watch after one.

`trials.py` starts a trial, and `versions/traffic.py` then splits the runs. `feedback/recorder.py` hands each rating to
`controller.py`, which pairs it in `pairing.py` and acts on a clear result. `versions/live_tests.py` stores the state.
"""
