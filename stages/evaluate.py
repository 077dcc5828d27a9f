"""Evaluate one experiment's model on the test split."""

from patternbench.datasets.split import Split
from patternbench.evaluation.evaluate import evaluate_model
from patternbench.model.model import Model
from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context
from patternbench.utils.fs import replace_empty_lists, write_json


def main() -> None:
    with stage_context() as (name, _):
        model = Model.load(project.get_model_path(name))
        test = Split.open(project.get_split_path(model.config.dataset, "test")).load_images(model.input_shape)
        record = evaluate_model(model, test)
        write_json(project.get_record_path(name), replace_empty_lists(record))
        scores = record["scores"]
        print(f"{name}: accuracy {scores['accuracy']:.2%}, {scores['errors']} errors of {scores['n_test']}")


if __name__ == "__main__":
    main()
