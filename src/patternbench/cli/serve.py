"""``patternbench serve``."""

import importlib.util
from pathlib import Path

import click

from patternbench.cli.models import open_model_file
from patternbench.core.exceptions import InputError


@click.command()
@click.argument("model")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Listen on this address.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, help="Listen on this port; 0 selects a free one.")
@click.option(
    "--min-confidence", type=click.FloatRange(0, 1), default=0.0, help="Predict unknown below this confidence."
)
@click.option("--max-megabytes", type=click.IntRange(1), default=64, help="Size limit of a request body.")
@click.option("--max-images", type=click.IntRange(1), default=100, help="Limit on the images in a request.")
@click.option("--max-megapixels", type=click.IntRange(1), default=65, help="Size limit of an image.")
def serve(
    model: str, host: str, port: int, min_confidence: float, max_megabytes: int, max_images: int, max_megapixels: int
) -> None:
    """Serve predictions over HTTP, with a web page. MODEL is an experiment's name or a model file."""
    if not all(map(importlib.util.find_spec, ["fastapi", "uvicorn", "python_multipart"])):
        install = 'pip install "patternbench[serve]", or in a checkout: pip install -e ".[serve]"'
        raise InputError(f"serving needs FastAPI, uvicorn and python-multipart. Run: {install}")
    model_file = open_model_file(model)
    from patternbench.prediction.predictor import Predictor
    from patternbench.serving import server
    from patternbench.serving.app import create_app
    from patternbench.serving.service import PredictionService
    from patternbench.serving.uploads import Limits

    with server.open_listener(host, port) as listener:
        predictor = Predictor.load(model_file)
        service = PredictionService(predictor, Limits(max_megabytes, max_images, max_megapixels))
        allowed_hosts = server.get_allowed_hosts(listener, host)
        app = create_app(service, Path(model).stem, min_confidence, allowed_hosts)
        if predictor.model.calibration is None:
            click.echo("note: this model had no held-out data, so its confidences are not calibrated", err=True)
        if allowed_hosts is None:
            click.echo(f"warning: {host} is not a loopback address, and the service has no authentication", err=True)
        click.echo(f"Serving {model} at {server.format_url(listener)} (Ctrl-C stops it)")
        server.run_server(app, listener)
