"""The results of a grid search, in the text formats of grid.py."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hpcval.batch.experiment.candidate import Candidate
from hpcval.batch.libsvm.grid_points import GridPoint, get_point_params
from hpcval.batch.libsvm.svm_problem import SvmProblem
from hpcval.engine.scoring.score_table import ScoreTable


class GridSearchResult(NamedTuple):
    candidates: Sequence[Candidate]
    score_table: ScoreTable
    selected_index: int | None


class PointScore(NamedTuple):
    point: GridPoint
    rate: float
    """The accuracy in percent, or the mean squared error, rounded to svm-train's six digits."""
    candidate_index: int


def collect_point_scores(
    result: GridSearchResult, problem: SvmProblem, points: Sequence[GridPoint]
) -> list[PointScore]:
    """Return the cross-validation rate of each of `points`."""
    losses = result.score_table.validation
    rates = 100 * (1 - losses) if problem.rows.classes else losses
    searched_names = list(get_point_params(points[0], problem.params))
    index_by_values = {
        tuple(candidate.params[name] for name in searched_names): candidate_index
        for candidate_index, candidate in enumerate(result.candidates)
    }
    point_scores = []
    for point in points:
        candidate_index = index_by_values[tuple(get_point_params(point, problem.params).values())]
        point_scores.append(PointScore(point, float(f"{rates[candidate_index]:g}"), candidate_index))
    return point_scores


def select_best_point(result: GridSearchResult, point_scores: Sequence[PointScore]) -> PointScore:
    """Return the point of the selected model if present, or else the converged point with the lowest loss.

    Ties go to the lower C, and then to the lower gamma.
    """
    table = result.score_table

    def get_sort_key(score: PointScore) -> tuple[object, ...]:
        index = score.candidate_index
        loss = round(float(table.validation[index]), 12)
        return index != result.selected_index, not table.converged[index], loss, *score.point.values()

    return min(point_scores, key=get_sort_key)


def format_search_log(
    result: GridSearchResult, point_scores: Sequence[PointScore], resumed_count: int
) -> Iterator[str]:
    """Yield grid.py's standard output. The first `resumed_count` points are marked as resumed."""
    best = point_scores[0]
    for index, score in enumerate(point_scores):
        best = select_best_point(result, [best, score])
        worker_name = "resumed" if index < resumed_count else "local"
        point_text = " ".join(map(str, [*score.point.values(), score.rate]))
        best_text = "".join(f"{axis}={2.0**exponent}, " for axis, exponent in best.point.items())
        yield f"[{worker_name}] {point_text} (best {best_text}rate={best.rate})"
    yield " ".join(map(str, [*(2.0**exponent for exponent in best.point.values()), best.rate]))


def format_out_line(score: PointScore) -> str:
    """Return a line of the -out file."""
    exponents = "".join(f"log2{axis}={exponent} " for axis, exponent in score.point.items())
    return f"{exponents}rate={score.rate}\n"
