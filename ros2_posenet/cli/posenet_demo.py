"""The posenet_demo command."""

from ros2_posenet.cli.common import OutputPath, run
from ros2_posenet.cli.demo_dive import make_demo_dive
from ros2_posenet.estimation.estimator import Estimator
from ros2_posenet.evaluation.metrics import headline
from ros2_posenet.evaluation.replay import replay
from ros2_posenet.evaluation.report import EVALUATION_FILES, write_evaluation
from ros2_posenet.evaluation.scoring import Evaluation, read_truth
from ros2_posenet.localization.answers import Answers
from ros2_posenet.model.valve_model import DEMO_MODEL, Model
from ros2_posenet.reporting.page import as_text
from ros2_posenet.util.output import Output


def posenet_demo(
    output: OutputPath, seconds: float = 20.0, live: bool = False, overwrite: bool = False
) -> None:
    """Simulate a dive, label it, and score the shipped model against the exact truth.

    Example: posenet_demo -o demo

    Args:
        output: The folder for report.html, metrics.json, the poses and demo_dive/.
        seconds: Length of the dive.
        live: Also play the dive over DDS to pose_estimator, in another process. Needs ROS 2.
        overwrite: Also replace files that this command did not write, or that were edited.
    """
    estimator = Estimator(Model.load(DEMO_MODEL))
    if live:  # Imported now, so that a missing ROS is reported before the work.
        from ros2_posenet.ros.live_demo import ask_node
    target = Output(
        writer='posenet_demo',
        folder=output,
        results=(*EVALUATION_FILES, 'demo_dive/set.h5', 'demo_dive/rig.yaml'),
        overwrite=overwrite,
    )
    with target.write() as folder:
        dive = folder / 'demo_dive'
        dive.mkdir()
        data = make_demo_dive(dive, seconds)
        answers = replay(data, estimator)
        subject = 'The shipped model on a simulated dive.'
        if live:
            print('Playing it to the node.', flush=True)
            answers['node'] = Answers.of(ask_node(data, DEMO_MODEL))
            subject += ' "node" is what pose_estimator published, live over DDS.'
        truth = read_truth(dive / 'truth.tum', data)
        seen = estimator.card.saw(data.stamp_ns, data.frame, data.recording)
        evaluation = Evaluation(data, answers, truth, "the simulator's exact truth", seen)
        write_evaluation(evaluation, folder, subject)
    print('Errors on a simulated dive, against exact truth:')
    print(as_text(headline(evaluation.summaries)))
    print(f'Report: {output / "report.html"}')


def main() -> None:
    run(posenet_demo)
