"""The rules by which probe results leave a starter out, or reduce its share of the time."""

from patternbench.scaffold.starter_probes import ProbeResult
from patternbench.training.trainer import MAX_CROSS_VALIDATION_SAMPLES

_MATCHERS = ("structural", "sift")
_MAX_SAMPLES_FOR_FULL_CNN = 1000


def find_omission_reasons(results: dict[str, ProbeResult | None], best_score: float) -> dict[str, str]:
    """Map the methods to leave out to their reasons. The method with ``best_score`` always remains."""
    min_matcher_score = min(max(best_score, 0.3), 0.5)  # matchers are too slow to keep as weak alternatives
    reasons = {}
    for method, result in results.items():
        # A CNN may stay at the baseline for many epochs, and still be the best when fully trained.
        if result is None or result.score >= best_score or method == "cnn":
            continue
        if result.is_at_baseline():
            reasons[method] = (
                f"its probe scored {result.score:.1%}, no better than the baseline's {result.baseline:.1%}"
            )
        elif method in _MATCHERS and result.upper < min_matcher_score:
            reasons[method] = f"its probe matched few images: it scored {result.score:.1%}, the best {best_score:.1%}"
    return reasons


def is_far_behind(
    method: str, result: ProbeResult, best_score: float, pretrained_score: float | None, n_samples: int
) -> bool:
    """Return whether ``method`` is unlikely to reach ``best_score`` when fully trained on ``n_samples``."""
    if n_samples > MAX_CROSS_VALIDATION_SAMPLES:  # the ranking on the subsample may not hold
        return False
    if pretrained_score != best_score and (method == "cnn" or result.upper >= 0.9):
        return False
    if method == "cnn" and n_samples <= _MAX_SAMPLES_FOR_FULL_CNN and best_score < 0.97:
        return False  # a small project has the time, and the CNN's probe is the least predictive
    # Only the probe of correlation uses the experiment's own options; the others underestimate their methods.
    return result.is_behind(best_score, odds_ratio=1.5 if method == "correlation" else 3)
