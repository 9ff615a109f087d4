"""Numbers of one shape, taken as they are: vectors, and fields beside the input."""

from typing import Any

from orchestrator.data.kinds.kind import KINDS, FieldColumns, FieldKind


@KINDS.register("array")
class Array(FieldKind):
    order = 2

    @classmethod
    def recognises(cls, columns: FieldColumns) -> bool:
        return True

    def in_key(self) -> list[Any]:
        return [self.shape, self.dtype, None, False, True, False]  # As release 1.0 hashed it.
