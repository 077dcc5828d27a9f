"""The user's own images: detection proposes settings, reading makes a manifest, and `builder` stores the splits."""

from patternbench.core.options import build_from_options
from patternbench.datasets.ingest.settings import IngestSettings


def parse_settings(settings: object) -> IngestSettings:
    """Validate one block of ``datasets.ingest``."""
    return build_from_options(IngestSettings, settings)
