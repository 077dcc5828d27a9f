"""The base class of the JSON records under ``results/``. Writers and readers share one schema: docs/formats.md."""

import json
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from patternbench.core.exceptions import InputError
from patternbench.datasets.archive import require_format

RECORD_FORMAT_VERSION = 1


class Record(BaseModel):
    """A versioned JSON document. Subclasses declare their fields in the order in which they are written."""

    format_version: int = RECORD_FORMAT_VERSION

    @classmethod
    def parse_json(cls, content: bytes, source: object) -> Self:
        """Parse and validate ``content``. If it is invalid, raise an `InputError` that names ``source``."""
        try:
            document = json.loads(content)
            require_format(document.get("format_version"), RECORD_FORMAT_VERSION, source)
            return cls.model_validate(document)
        except InputError:
            raise
        except (ValueError, AttributeError, RecursionError) as error:
            reason = _describe_validation_error(error) if isinstance(error, ValidationError) else error
            advice = "After a merge conflict run 'patternbench merge'; otherwise 'dvc repro'"
            raise InputError(f"{source} is damaged ({reason}). {advice}") from None

    def to_document(self) -> dict[str, Any]:
        """Return the record as JSON-compatible values, under the keys that the file uses."""
        return self.model_dump(mode="json", by_alias=True)


def _describe_validation_error(error: ValidationError) -> str:
    detail = error.errors()[0]
    return f"{detail['loc'][0]}: {detail['msg']}" if detail["loc"] else detail["msg"]
