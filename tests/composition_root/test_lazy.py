import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from agent_self_improvement import Agent
from agent_self_improvement.composition_root.lazy import lazy


def at_once(read):
    with ThreadPoolExecutor(4) as pool:
        return [*pool.map(lambda _: read(), range(4))]


def slowly(build):
    return lambda *args, **kwargs: time.sleep(0.1) or build(*args, **kwargs)


def test_threads_share_one_lazy_part():
    part = lazy(slowly(lambda: SimpleNamespace(state=object())))

    assert len(set(at_once(lambda: part.state))) == 1


def test_threads_share_one_tool_registry(tmp_path, monkeypatch):
    folder = Agent.create(tmp_path / "agent", "ollama:unused", embeddings=False).folder
    runtime = Agent.open(folder)._runtime
    factory = type(runtime.family.tool_factory)
    monkeypatch.setattr(factory, "create_registry", slowly(factory.create_registry))
    vars(runtime).pop("registry", None)

    assert len({*map(id, at_once(lambda: runtime.registry))}) == 1
