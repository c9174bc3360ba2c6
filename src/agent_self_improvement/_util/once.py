"""For parts that hold state, where threads that ask at the same moment must get the same one."""

import threading
from functools import cached_property
from typing import Any, Self, TypeVar, overload

Value = TypeVar("Value", covariant=True)


class locked_cached_property(cached_property[Value]):
    """`cached_property` has had no lock since Python 3.12."""

    @overload
    def __get__(self, instance: None, owner: type[Any] | None = None) -> Self: ...

    @overload
    def __get__(self, instance: object, owner: type[Any] | None = None) -> Value: ...

    def __get__(self, instance: object, owner: type[Any] | None = None) -> Any:
        if instance is None:
            return self
        with vars(instance).setdefault(f"_{self.attrname}_lock", threading.RLock()):
            return super().__get__(instance, owner)
