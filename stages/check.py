"""Validate params.yaml and write the fingerprints, before any other stage starts."""

from patternbench.pipeline.fingerprint import write_fingerprints
from patternbench.pipeline.lock_file import remove_obsolete_outputs
from patternbench.pipeline.stage import stage_context
from patternbench.pipeline.validation import validate_project


def main() -> None:
    with stage_context() as (_, params):
        validate_project(params)
        write_fingerprints(params)
        remove_obsolete_outputs(params)


if __name__ == "__main__":
    main()
