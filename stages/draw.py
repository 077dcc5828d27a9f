"""Draw one experiment's figures."""

from patternbench.datasets.split import Split
from patternbench.evaluation.record import EvaluationRecord
from patternbench.figures.context import FigureContext
from patternbench.figures.experiment import draw_experiment
from patternbench.model.model import Model
from patternbench.pipeline import project
from patternbench.pipeline.stage import stage_context


def main() -> None:
    with stage_context() as (name, _):
        model = Model.load(project.get_model_path(name))
        train = Split.open(project.get_split_path(model.config.dataset, "train")).with_image_shape(model.input_shape)
        test = Split.open(project.get_split_path(model.config.dataset, "test")).load_images(model.input_shape)
        record_path = project.get_record_path(name)
        record = EvaluationRecord.parse_json(record_path.read_bytes(), record_path)
        draw_experiment(FigureContext(model, train, test, record.mistakes), project.get_figures_directory(name))


if __name__ == "__main__":
    main()
