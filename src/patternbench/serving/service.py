"""Classification of uploaded images for concurrent requests."""

import asyncio
import base64
import io
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from starlette.datastructures import UploadFile

from patternbench.core.exceptions import InputError
from patternbench.prediction.inputs import Sample
from patternbench.prediction.output import format_json
from patternbench.prediction.predictor import Predictor
from patternbench.serving.uploads import Limits, get_upload_name, read_upload
from patternbench.utils.resources import get_thread_count

type Row = dict[str, Any]


class Options(NamedTuple):
    """The query parameters of a request."""

    top: int = 1
    min_confidence: float = 0.0
    has_preview: bool = False


class _Batch(NamedTuple):
    names: list[str]
    samples: list[Sample]
    task: asyncio.Task[list[Row]]


class PredictionService:
    """Decodes uploads on one thread for each core, which bounds memory, and runs the model on a single thread."""

    def __init__(self, predictor: Predictor, limits: Limits) -> None:
        shape = predictor.model.input_shape
        if len(shape) == 1:
            raise InputError(f"MODEL: expected a model of images, got one of vectors of {shape[0]} features")
        self.predictor = predictor
        self.limits = limits
        self._decoder_pool = ThreadPoolExecutor(get_thread_count())
        self._model_pool = ThreadPoolExecutor(1)
        self._model_lock = asyncio.Lock()
        self._pending_batches: dict[Options, _Batch] = {}
        # Load the kernels and the backbone now, so that the first request does not wait for them.
        self._model_pool.submit(self._classify_samples, [""], [np.zeros(shape, np.uint8)], Options()).result()

    async def classify_uploads(self, uploads: list[UploadFile], options: Options) -> list[Row]:
        """Return the rows of ``predict --format json``. Raise `InputError` for the first unreadable upload.

        Requests with equal ``options`` that arrive while the model is running are classified in one batch.
        """
        futures = [asyncio.wrap_future(self._decoder_pool.submit(self._prepare_upload, upload)) for upload in uploads]
        try:
            samples = [await future for future in futures]
        finally:
            for future in futures:
                future.cancel()

        if options not in self._pending_batches:
            self._pending_batches[options] = _Batch([], [], asyncio.create_task(self._run_batch(options)))
        batch = self._pending_batches[options]
        start = len(batch.samples)
        batch.names.extend(map(get_upload_name, uploads))
        batch.samples.extend(samples)
        rows = await asyncio.shield(batch.task)
        return rows[start : start + len(samples)]

    async def _run_batch(self, options: Options) -> list[Row]:
        async with self._model_lock:
            names, samples, _ = self._pending_batches.pop(options)
            return await asyncio.wrap_future(self._model_pool.submit(self._classify_samples, names, samples, options))

    def _prepare_upload(self, upload: UploadFile) -> Sample:
        buffer = read_upload(upload, self.limits.max_megapixels)
        sample = self.predictor.input_preparer(buffer)
        if isinstance(sample, InputError):
            raise sample
        return sample

    def _classify_samples(self, names: list[str], samples: list[Sample], options: Options) -> list[Row]:
        top = min(options.top, len(self.predictor.classes))
        answers = list(self.predictor.classify_samples(names, iter(samples), top, options.min_confidence))
        rows = json.loads(format_json(answers, top))
        if options.has_preview:
            for row, answer in zip(rows, answers, strict=True):
                row["preview"] = None if answer.model_input is None else self._encode_preview(answer.model_input)
        return rows

    def _encode_preview(self, sample: np.ndarray) -> str:
        """Return the preprocessed ``sample``, as ``predict --show`` draws it, as the data URL of a PNG."""
        from patternbench.figures.canvas import stretch_contrast  # imports matplotlib

        pixels = stretch_contrast(self.predictor.model.preprocess_images(sample[np.newaxis])[0])
        buffer = io.BytesIO()
        Image.fromarray(pixels).save(buffer, "PNG")
        return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
