"""The error rates of the experiments that have an operating point, and warnings about their targets."""

import math
from collections.abc import Iterator

from patternbench.evaluation.intervals import Z_95
from patternbench.evaluation.record import ErrorRate, EvaluationRecord
from patternbench.report.tables import Quote, Table, format_percent

CAPTION = (
    "Operating points, with 95% intervals. A miss is a defect that is predicted as the negative class; unknown counts "
    "as flagged. The test scores above apply the threshold, and the validation scores do not."
)
_MOST = 0.5
_NEARLY_ALL = 0.8


def build_rate_table(records: dict[str, EvaluationRecord], quote: Quote) -> Table:
    """Return a row for each of ``records`` that has an operating point."""
    rows = []
    for name, record in records.items():
        if point := record.operating_point:
            rates = [_format_rate(record.error_rates.get(key)) for key in ("miss_rate", "false_alarm_rate")]
            validation_rate = format_percent(point.validation_false_alarm_rate)
            rows.append([quote(name), format_percent(point.max_miss_rate), *rates, validation_rate])
    return ["Experiment", "Target", "Test miss rate", "Test false-alarm rate", "Validation false-alarm rate"], rows


def _format_rate(rate: ErrorRate | None) -> str:
    if rate is None:
        return "-"
    lower, upper = rate.interval
    return f"{rate.value:.1%} ({lower:.1%} to {upper:.1%}), {rate.errors} of {rate.samples}"


def iter_warnings(record: EvaluationRecord, quote: Quote) -> Iterator[str]:
    """Yield a message for each reason not to rely on the operating point of ``record``."""
    point = record.operating_point
    if point is None:
        return
    target = f"{100 * point.max_miss_rate:g}%"
    misses = record.error_rates.get("miss_rate")
    false_alarms = record.error_rates.get("false_alarm_rate")

    false_alarm_rates = {"validation": point.validation_false_alarm_rate}
    if false_alarms:
        false_alarm_rates["test"] = false_alarms.value
    if (highest_rate := max(false_alarm_rates.values())) > _MOST:
        amount = "nearly all" if highest_rate >= _NEARLY_ALL else "most"
        details = " and ".join(f"{rate:.0%} in {split_name}" for split_name, rate in false_alarm_rates.items())
        yield (
            f"A miss rate of {target} costs {amount} good parts: of the {quote(point.negative_class)} images, "
            f"the model flags {details}. Raise max_miss_rate, or use a better model."
        )

    # The smallest sample for which the Wilson interval of zero misses ends below the target.
    required_count = math.ceil(Z_95**2 * (1 - point.max_miss_rate) / point.max_miss_rate)
    test_count = misses.groups if misses else 0
    if min(point.validation_defect_groups, test_count) < required_count:
        yield (
            f"There are too few defects to support a miss rate of {target}: that takes {required_count:,} independent "
            f"defects without a miss. Validation has {point.validation_defect_groups:,}, and test has {test_count:,}."
        )
    if misses and misses.interval[0] > point.max_miss_rate:
        yield f"The target is not met: the test miss rate is {misses.value:.1%}, and its interval is above {target}."
