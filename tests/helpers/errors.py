from contextlib import contextmanager

import pytest

from agent_self_improvement import AsiError


@contextmanager
def raises_code(code, *, match=None, **facts):
    """Expects an error with this code and at least these facts."""
    with pytest.raises(AsiError, match=match) as raised:
        yield
    assert raised.value.code == code
    assert {name: raised.value.facts.get(name) for name in facts} == facts
