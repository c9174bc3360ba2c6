"""Measures the agent at a team's scale, on SQLite or PostgreSQL.

python -m benchmarks.team {load,distant,kill,workers,million,soak} [--postgresql]
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.team import distant, kill, load, million, workers
from tests.helpers.postgres import Postgres

MEASURES = {
    "load": load.beside_a_proxy,
    "soak": load.soak,
    "distant": distant.speed_up,
    "kill": kill.under_load,
    "workers": workers.speed_up,
    "million": million.growth,
}

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("measure", choices=MEASURES)
parser.add_argument("--postgresql", action="store_true")
options = parser.parse_args()
server = Postgres(durable=True) if options.postgresql or options.measure == "distant" else None
try:
    with tempfile.TemporaryDirectory() as scratch:
        MEASURES[options.measure](Path(scratch), server)
finally:
    if server:
        server.remove()
