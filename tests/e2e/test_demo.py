import re

from tests.support.programs import free_port
from tests.support.server import cli


def test_the_demo_shows_the_bad_release_and_leaves_nothing_behind(tmp_path):
    result = cli("demo", "--seconds", 20, "--port", free_port(), cwd=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    assert "STAND-IN" in result.stdout
    assert "/slices?by=tenant" in result.stdout and "/compare?" in result.stdout
    before, after = result.stdout.split("goes out")

    def last_row(text):
        *_, relevance, accuracy, completeness, waiting = re.findall(r"^ *\d+s .*", text, re.MULTILINE)[-1].split()
        return float(relevance) + float(accuracy) + float(completeness), int(waiting)

    assert last_row(after)[0] < last_row(before)[0] - 1
    assert last_row(after)[1] > last_row(before)[1]
    assert "ALARM" not in before
    assert re.search(r"ALARM score: .*1\.5\.0", after)
    assert not list(tmp_path.iterdir())
