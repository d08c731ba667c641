"""A Griffe extension: attrs writes `__init__` at run time, where the manual cannot see it."""

from typing import Any

import attrs
import griffe
from griffe import ParameterKind


class AttrsSignatures(griffe.Extension):
    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        if not any(each.callable_path.startswith("attrs.") for each in cls.decorators):
            return
        this = griffe.Parameter("self", kind=ParameterKind.positional_or_keyword)
        parameters = [
            griffe.Parameter(
                field.alias,
                annotation=cls.all_members[field.name].annotation,
                kind=ParameterKind.keyword_only if field.kw_only else this.kind,
                default=_default(field.default),
            )
            for field in attrs.fields(griffe.dynamic_import(cls.path))
            if field.init and field.repr is not False  # A scratch field has no repr.
        ]
        init = griffe.Function("__init__", parameters=griffe.Parameters(this, *parameters))
        cls.set_member("__init__", init)


def _default(default: Any) -> str | None:
    if default is attrs.NOTHING:
        return None
    return repr(default.factory() if isinstance(default, attrs.Factory) else default)
