"""A cached score must not outlive the code that gave it."""

import sys

import pytest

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
