from typing import Self

from agent_self_improvement.contracts.records import Record


class View(Record):
    @classmethod
    def copy_from(cls, source: object, **given: object) -> Self:
        """Reads each field that is not given from the source's attribute of the same name."""
        copied = {name: getattr(source, name) for name in cls.model_fields if name not in given}
        return cls.model_validate(copied | given)
