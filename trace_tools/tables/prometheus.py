"""The JSON of a Prometheus range query as CSV: a row a sample, and a column a label."""

import csv
import io
import re
from collections.abc import Iterator

import msgspec

from trace_tools.errors import TraceError

START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?{\s*"')
QUERY = '100 * (1 - avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m])))'


class _Labels(msgspec.Struct):
    metric: dict[str, str]


class _Series(_Labels):
    values: list[tuple[float, str]]


class _Data(msgspec.Struct):
    result: list[msgspec.Raw]


class _Answer(msgspec.Struct):
    data: _Data


def as_csv(name: str, content: bytes) -> Iterator[bytes]:
    """Take the HTTP API's answer, or the bare list of series that promtool prints."""
    try:
        decoded = msgspec.json.decode(
            content.removeprefix(b"\xef\xbb\xbf"), type=_Answer | list[msgspec.Raw]
        )
        result = decoded if isinstance(decoded, list) else decoded.data.result
        labels = [msgspec.json.decode(series, type=_Labels).metric for series in result]
        metrics = sorted({own.get("__name__", "value") for own in labels})
        _check_metrics(name, metrics)
        keys = sorted({key for own in labels for key in own} - {"__name__"})
        text = io.StringIO()
        rows = csv.writer(text, lineterminator="\n")
        # The label `cpu` numbers a processor.
        rows.writerow(
            ["prometheus time", *("processor" if k == "cpu" else k for k in keys), metrics[0]]
        )
        for raw in result:
            series = msgspec.json.decode(raw, type=_Series)
            cells = [series.metric.get(key, "") for key in keys]
            rows.writerows((time, *cells, value) for time, value in series.values)
    except msgspec.MsgspecError as error:
        raise TraceError(
            f"{name} is JSON, but no result of a Prometheus range query ({error}): "
            "save the answer of /api/v1/query_range, or a table as CSV"
        ) from error
    yield text.getvalue().encode()


def _check_metrics(name: str, metrics: list[str]) -> None:
    if len(metrics) != 1:
        raise TraceError(f"{name} holds {len(metrics)} metrics: query one, such as {QUERY}")
    if metrics[0].endswith("_total"):
        raise TraceError(f"{name} holds the counter {metrics[0]}: query its rate, as in {QUERY}")
