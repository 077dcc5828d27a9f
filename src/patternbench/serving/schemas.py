"""The request and response bodies in the OpenAPI document."""

from pydantic import BaseModel, Field

from patternbench.serving.uploads import Limits

_FILE_SCHEMA = {"type": "string", "format": "binary"}
_FORM_SCHEMA = {"type": "object", "properties": {"files": {"type": "array", "items": _FILE_SCHEMA}}}
REQUEST_BODY = {
    "required": True,
    "content": {"multipart/form-data": {"schema": _FORM_SCHEMA}, "application/octet-stream": {"schema": _FILE_SCHEMA}},
}


class RunnerUp(BaseModel):
    """A class that ranks below the first."""

    label: str
    confidence: float


class Prediction(BaseModel):
    """The answer for one image, as in `patternbench predict --format json`."""

    path: str = Field(description="The file name of the upload, or `image` for a raw body.")
    label: str | None = Field(description="Null for unknown.")
    confidence: float
    runners_up: list[RunnerUp] = Field([], description="Present if `top` is above 1.")
    reason: str | None = Field(None, description="Why the label is unknown.")
    candidate: str | None = Field(None, description="The class to which the confidence of an unknown answer refers.")
    preview: str | None = Field(None, description="The preprocessed image as a data URL; null for a blank page.")


class Health(BaseModel):
    """The status of the service and the properties of its model."""

    status: str
    model: str
    classes: list[str]
    input_shape: list[int]
    handwriting: bool = Field(description="Whether the model reads handwritten digits.")
    calibrated: bool = Field(description="Whether the confidences are calibrated.")
    limits: Limits


class Error(BaseModel):
    """The reason that a request was refused."""

    detail: str
