"""The routes of the service."""

from importlib import metadata, resources
from typing import Annotated, Any

from fastapi import FastAPI, HTTPException, Query, Request
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import HTMLResponse

from patternbench.core.exceptions import InputError
from patternbench.serving import schemas
from patternbench.serving.service import Options, PredictionService
from patternbench.serving.uploads import receive_uploads

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src blob: data:; connect-src 'self'"
)


def create_app(
    service: PredictionService, model_name: str, default_min_confidence: float, allowed_hosts: list[str] | None
) -> FastAPI:
    """Create the application. It refuses a Host header outside ``allowed_hosts``, unless that is None."""
    # FastAPI's OpenAPI viewers load their scripts from a CDN, so they are disabled.
    app = FastAPI(title="patternbench", version=metadata.version("patternbench"), docs_url=None, redoc_url=None)
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=allowed_hosts)
    page = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    model = service.predictor.model

    @app.get("/", include_in_schema=False)
    async def get_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _CONTENT_SECURITY_POLICY})

    @app.get("/health", operation_id="get_health")
    async def get_health() -> schemas.Health:
        """Report that the service is ready, with its model's properties and its limits."""
        return schemas.Health(
            status="ok",
            model=model_name,
            classes=model.metadata.classes,
            input_shape=list(model.input_shape),
            handwriting=model.metadata.handwriting is not None,
            calibrated=model.calibration is not None,
            limits=service.limits,
        )

    @app.post(
        "/predict",
        operation_id="predict_images",
        response_model=list[schemas.Prediction],
        response_model_exclude_unset=True,
        responses={
            400: {"model": schemas.Error, "description": "An image is missing or unreadable"},
            413: {"model": schemas.Error, "description": "The request exceeds a limit"},
        },
        openapi_extra={"requestBody": schemas.REQUEST_BODY},
    )
    async def predict_images(
        request: Request,
        top: Annotated[int, Query(ge=1, description="The number of classes to return.")] = 1,
        min_confidence: Annotated[
            float, Query(ge=0, le=1, description="Predict unknown below this confidence.")
        ] = default_min_confidence,
        preview: Annotated[bool, Query(description="Return each preprocessed image too.")] = False,
    ) -> list[dict[str, Any]]:
        """Classify the files of a multipart body in order, or a raw body as one image."""
        try:
            async with receive_uploads(request, service.limits) as uploads:
                return await service.classify_uploads(uploads, Options(top, min_confidence, preview))
        except InputError as error:
            raise HTTPException(400, str(error)) from None

    return app
