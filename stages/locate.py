"""Stop if a data set's files are missing, before DVC fails on the stage that reads them.

Git does not track the output, so this runs in each new clone, unless `--allow-missing` is given.
"""

from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context
from patternbench.utils.fs import write_text


def main() -> None:
    with stage_context() as (name, params):
        project.require_data_path(name, params["datasets"]["ingest"][name])
        write_text(project.LOCATED / name, "The data was found.\n")


if __name__ == "__main__":
    main()
