import io
import random
import re
from xml.etree import ElementTree

from markdown_it import MarkdownIt
from rich.console import Console

from sidecar.gate import formats
from sidecar.gate.report import Item, Report, Table, of_run
from sidecar.model.text import one_line
from tests.support.gate import run_of

PIECES = (
    *("`", "``", "|", "\\", "\n", "\r\n# ", " ", "<img src=x>", "![a](http://x.test/a.png)", "@ada", "#12", "]]>"),
    *(
        "\x00",
        "\x1b[31m",
        "\ufffe",
        "\u202e",
        "[bold]",
        "[/red]",
        "_a_",
        "www.x.test",
        "\n::error::",
        "&amp;",
        "##[error]",
        "語",
    ),
)
OURS = {"h2", "h3", "p", "ul", "li", "code", "table", "thead", "tbody", "tr", "th", "td"}


def test_any_text_stays_text_in_every_format():
    rng = random.Random(1)
    for _ in range(150):
        text = "".join(rng.choices(PIECES, k=rng.randint(1, 6)))
        item = Item(text, "failure", "Failed", [("answer", text)])
        table = Table(["Scenario", "Passed"], [[text, "1 of 3"]])
        report = Report("Gate", "fail", "failure", "It failed.", [], [("app", text)], [table], [item])

        html = MarkdownIt().enable("table").render(formats.markdown(report))
        assert set(re.findall(r"<(\w+)", html)) <= OURS
        assert html.count("<td") == 2 and ">1 of 3</td>" in html
        assert not re.search(r"@|#|www", re.sub(r"<code>.*?</code>", "", html))

        [_, test] = ElementTree.fromstring(formats.junit(report)).iter("testcase")
        assert test.find("failure").text == f"answer: {one_line(text)}"

        formats.show(report, Console(file=(screen := io.StringIO()), width=200))
        assert f"answer: {one_line(text)}".replace("##[", "# #[") in screen.getvalue()
        assert not re.search(r"[\x00\x1b\u202e]|^\s*::", screen.getvalue(), re.MULTILINE)


def test_junit_counts_each_case_and_the_verdict():
    [suite] = ElementTree.fromstring(formats.junit(of_run(run_of([5, 1, None]))))
    assert (suite.get("tests"), suite.get("failures"), suite.get("errors")) == ("4", "3", "0")


def test_markdown_fits_a_pull_request_comment():
    items = [Item("a", "failure", section, [("why", "x" * 9000)] * 50) for section in "ABC" for _ in range(100)]
    text = formats.markdown(Report("Gate", "fail", "failure", "It failed.", [], [], [], items))
    assert 50_000 < len(text) < 65_536
