"""The demo shop's two releases as apps for the gate: `--app sidecar.demo.replay:good`, or `:bad`.

`python -m sidecar.demo.replay gate run ...` runs that `sidecar` command with the stand-in judge.
"""

import os
import random
import subprocess
import sys
from pathlib import Path

from sidecar.demo import shop
from sidecar.demo.standin import MODEL, stand_in_judge


def _reply(question: str, release: str, tenant: str | None) -> dict[str, object]:
    # A release always gives a question the same answer, as a model does at temperature 0.
    article, text, finish = shop.answer(question, release, random.Random(f"{release} {question}"), tenant)
    return {"output": text, "contexts": [article], "finish_reason": finish, "service_version": release}


def good(question: str, tenant: str | None = None) -> dict[str, object]:
    return _reply(question, shop.GOOD_RELEASE, tenant)


def bad(question: str, tenant: str | None = None) -> dict[str, object]:
    return _reply(question, shop.BAD_RELEASE, tenant)


if __name__ == "__main__":
    with stand_in_judge() as url:
        judge = {"SIDECAR_JUDGE__MODEL": MODEL, "SIDECAR_JUDGE__BASE_URL": url}
        sys.exit(subprocess.call([Path(sys.executable).with_name("sidecar"), *sys.argv[1:]], env=os.environ | judge))
