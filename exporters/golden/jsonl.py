"""Our own format: a flat row for each case, from which an import gives the case back.

`sidecar golden import` and `sidecar gate run` read it, and nothing is lost.
"""

from collections.abc import Sequence

from exporters.golden.common import json_lines
from sidecar.model.golden import GoldenCase, flatten


def write(cases: Sequence[GoldenCase]) -> bytes:
    return json_lines(map(flatten, cases))
