import io

import pytest

from sidecar.checks.checker import Checker
from sidecar.config import Settings
from sidecar.golden.files import read_cases
from sidecar.golden.golden_set import GoldenSet
from sidecar.masking.masker import Masker
from sidecar.model.errors import UserError
from sidecar.model.golden import GoldenCase, Selection, flatten
from sidecar.read.logs import read_log
from tests.support.records import interaction

SLICE_BY = ("tenant", "app.plan")
SLICES = {"release": "1.2", "tenant": "7", "app.plan": "pro"}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "input,output,Release,Tenant,app.plan\nHi,Hello,1.2,7,pro"),
        ("a.csv", "input,output,service_version,tenant,App Plan\nHi,Hello,1.2, 7 ,pro"),
        ("a.jsonl", '{"input": "Hi", "output": "Hello", "release": "1.2", "tenant": 7, "app": {"plan": "pro"}}'),
        ("a.jsonl", '{"input":"Hi","output":"","release":"1.2","tenant":7,"attributes":{"tenant":1,"app.plan":"pro"}}'),
    ],
)
def test_logs_and_golden_files_give_the_same_slices(name, content):
    [(_, logged)] = read_log(io.BytesIO(content.encode()), name, {}, SLICE_BY)
    [case] = read_cases(io.BytesIO(content.encode()), name, SLICE_BY)
    assert logged.slices == case.interaction.slices == SLICES


def test_map_names_the_column_of_a_slice():
    def read(**mapping):
        content = b'{"output": "Hello", "v": "1.2", "org": {"id": 7}}\n{"output": "Bye", "org": null}'
        return [seen.slices for _, seen in read_log(io.BytesIO(content), "a.jsonl", mapping, SLICE_BY)]

    assert read(release="v", tenant="org.id") == [{"release": "1.2", "tenant": "7"}, {}]
    for mapping, message in (({"region": "v"}, r"mapping\.slice_by"), ({"tenant": "x"}, "no row has the column x")):
        with pytest.raises(UserError, match=message):
            read(**mapping)


def test_an_import_tells_tenants_apart_and_keeps_the_slices_that_a_row_leaves_out(sqlite):
    golden = GoldenSet(sqlite, Masker(Settings().masking), SLICE_BY)

    def imported(text):
        result = golden.import_file(io.BytesIO(text.encode()), "a.csv", 1_700_000_000)
        with sqlite.read() as tx:
            return result, golden.page(tx, Selection(), 0, 10)[0]

    result, cases = imported("input,tenant,app.plan,cost\nHi,a,pro,high\nHi,b,pro,low")
    assert (result.added, result.ignored_columns) == (2, ("cost",))
    _, cases = imported(f"id,tenant\n{cases[0].id},c")
    assert {"tenant": "c", "app.plan": "pro"} in [case.interaction.attributes for case in cases]


def test_a_golden_case_has_no_cost():
    assert "cost" not in flatten(GoldenCase("a", interaction(cost=0.5)))


def test_an_override_matches_on_every_slice_that_it_names():
    overrides = [{"slice": {"tenant": "acme-*", "release": "2"}, "max_chars": 5}]
    checker = Checker(Settings(mapping={"slice_by": SLICE_BY}, checks={"overrides": overrides}).checks)
    asked = (({"tenant": "acme-eu"}, "2"), ({"tenant": "acme-eu"}, "1"), ({"tenant": "bolt"}, "2"), (None, "2"))
    found = [checker.run(interaction(attributes=own, service_version=release)).flagged for own, release in asked]
    assert found == [True, False, False, False]
    with pytest.raises(ValueError, match=r"names the slice tenant\. Add it to mapping\.slice_by"):
        Settings(checks={"overrides": overrides})
