"""Loading the user's modules, and the fingerprint that keeps a cached score from outliving them."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_self_improvement.contracts.errors import InputError
from agent_self_improvement.user_code.folder_code import FolderCode


@pytest.mark.parametrize(
    ("edited", "matters"),
    [
        ("agent/rules/rates.py", True),
        ("agent/tables/vat.py", True),
        ("library/shop_library/prices.py", True),
        ("agent/scratch/notes.py", False),
    ],
)
def test_the_fingerprint_covers_what_the_named_code_may_import(tmp_path, monkeypatch, edited, matters):
    files = {
        "agent/pricing.py": "def price():\n    from rules import rates\n",
        "agent/rules/rates.py": "import tables.vat\n",
        "agent/tables/vat.py": "",
        "agent/scratch/notes.py": "",
        "library/shop_library/__init__.py": "",
        "library/shop_library/tools.py": "def quote(): ...\n",
        "library/shop_library/prices.py": "",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path / "library")
    for module in ("shop_library", "shop_library.tools"):
        sys.modules.pop(module, None)
    code, named = FolderCode(tmp_path / "agent"), ["pricing:price", "shop_library.tools:quote"]
    before = code.fingerprint(named)
    (tmp_path / edited).write_text(files[edited] + "RATE = 2\n")
    assert (code.fingerprint(named) != before) == matters


def test_threads_that_ask_for_a_module_at_once_all_get_it_whole(tmp_path):
    (tmp_path / "slow_to_load.py").write_text("import time\ntime.sleep(0.2)\ndef answer(): ...\n")

    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(FolderCode(tmp_path).load, ["slow_to_load:answer"] * 4))

    assert [each.__name__ for each in found] == ["answer"]


def test_a_module_is_found_though_it_was_written_within_one_tick_of_the_folders_clock(tmp_path):
    code, before = FolderCode(tmp_path), tmp_path.stat()
    with pytest.raises(InputError):
        code.find("just_written:VALUE")

    (tmp_path / "just_written.py").write_text("VALUE = 1")
    os.utime(tmp_path, ns=(before.st_atime_ns, before.st_mtime_ns))

    assert code.find("just_written:VALUE") == 1
