import io
import json

import msgspec
import pytest

from sidecar.config import Settings
from sidecar.gate import formats
from sidecar.gate.apps import ChatApp, HttpApp, PythonApp
from sidecar.gate.compare import compare
from sidecar.gate.fixtures import Fixtures
from sidecar.gate.options import Options
from sidecar.gate.records import read_run
from sidecar.gate.replay import run_gate
from sidecar.gate.report import of_comparison, of_run
from sidecar.gate.scenarios import from_golden, read_scenarios
from sidecar.gate.simulate import simulate
from sidecar.model.errors import UserError
from tests.support.gate import golden, settings
from tests.support.llm import ScriptedLLM, completion
from tests.support.monitoring import receiver
from tests.support.server import cli

FINE, REFUSAL = "It arrives on Tuesday.", "I'm sorry, but I can't help with that."
HASHED = "id_" + "0a" * 12
ACME = golden(attributes={"tenant": "acme", "app.plan": "pro"}, user_id="u1")


def gate(app, *cases, given=None, **options):
    return run_gate(cases, app, Options(judge=False, **options), given or settings())


def tenants(**sizes):
    return [golden(f"{name}{n}", attributes={"tenant": name}) for name, size in sizes.items() for n in range(size)]


def test_a_function_gets_the_caller_and_keeps_its_defaults():
    calls = []

    def app(question, tenant="nobody", user_id="guest", *, attributes, app_plan="free", retries=2):
        calls.append((tenant, user_id, attributes, app_plan, retries))
        return FINE

    run = gate(app, ACME, golden("bare"), concurrency=1)
    assert sorted(calls) == [("acme", "u1", ACME.interaction.attributes, "pro", 2), ("nobody", "guest", {}, "free", 2)]
    assert run.unsent_attributes == ()
    assert "attributes not sent: `app.plan`" in formats.markdown(of_run(gate(lambda question, tenant: FINE, ACME)))


def test_an_endpoint_gets_it_in_the_body_and_the_headers():
    body = '{"q": "$input", "who": ["$attributes.app.plan", "$user_id", "$attributes"], "price": "$5"}'
    odd = golden("odd", attributes={"tenant": "a\r\nX-Admin: 1", "app.plan": "pro"}, user_id="u2")
    with receiver() as server:
        run = gate(HttpApp(server.url, {"X-Tenant": "$attributes.tenant"}, body), ACME, odd, golden("bare"))
    [request] = server.accepted
    assert request.headers["X-Tenant"] == "acme"
    assert json.loads(request.body)["who"] == ["pro", "u1", ACME.interaction.attributes]
    assert "cannot go in a header" in run.cases[1].obstacle and "it has no app.plan" in run.cases[2].obstacle


def test_a_chat_endpoint_gets_further_fields():
    with receiver() as server:
        gate(ChatApp(server.url, "shop", body='{"user": "$user_id", "metadata": "$attributes"}'), ACME)
        gate(ChatApp(server.url, "shop"), ACME)
    asked, unasked = (json.loads(request.body) for request in server.accepted)
    assert asked == unasked | {"user": "u1", "metadata": ACME.interaction.attributes}
    assert unasked.keys() == {"model", "messages"}


@pytest.mark.parametrize(
    "name", ["$tenant", "$attributes.", "$input.text", "${input}", "for $user_id", "$attributes.x"]
)
def test_a_name_that_cannot_be_filled_is_refused_before_anything_is_sent(name):
    with receiver() as server:
        for headers, extra in (({}, name), ({"X-Who": name}, "")):
            with pytest.raises(UserError, match=r"cannot be filled|needs x, which no case has"):
                gate(HttpApp(server.url, headers, json.dumps({"q": "$input", "extra": extra})), ACME)
    assert server.accepted == []


def test_a_parameter_that_cannot_be_filled_is_refused():
    with pytest.raises(UserError, match=r"needs region, which no case has\. Their attributes are app\.plan, tenant"):
        gate(lambda question, region: FINE, ACME)


def test_masked_and_hashed_values_need_substitutes_which_stay_out_of_the_run():
    case, calls = golden(attributes={"tenant": HASHED, "owner": "[EMAIL_1]"}, user_id=HASHED), []

    def app(question, tenant, user_id):
        calls.append((tenant, user_id))
        return f"It arrives on Tuesday, {user_id}."

    of_tenant = f"MASKED_{HASHED.upper()}_1"
    assert gate(app, case).cases[0].obstacle.endswith(f"no substitute for [{of_tenant}], [MASKED_USER_ID_1]")
    run = gate(app, case, fixtures=Fixtures({of_tenant: "real-tenant", "MASKED_USER_ID_1": "real-user"}))
    assert calls == [("real-tenant", "real-user")] and b"real-" not in msgspec.json.encode(run)
    assert "[EMAIL_1]" in gate(lambda question, owner="": FINE, case).cases[0].obstacle


def test_private_attributes_are_in_no_run_and_a_case_of_another_tenant_is_not_paired():
    def run(tenant):
        private = {"owner": "ada@example.com", "password": "Xk82mPq7z"}
        return gate(lambda question, attributes: REFUSAL, golden(attributes=private | {"tenant": tenant}))

    saved = msgspec.json.encode(run("acme"))
    assert b"ada@" not in saved and b"Xk82" not in saved
    assert [compare(run("acme"), run(tenant)).paired for tenant in ("acme", "bolt")] == [1, 0]


def test_a_small_broken_tenant_fails_a_run_and_a_comparison_that_pass_as_a_whole():
    cases = tenants(acme=60, bolt=37, core=3)
    base = gate(lambda question, tenant: FINE, *cases)
    new = gate(lambda question, tenant: REFUSAL if tenant == "core" else FINE, *cases)
    new = read_run(msgspec.json.encode(new), "new.json")
    assert (base.summary.verdict, new.summary.verdict, new.summary.pass_rate) == ("pass", "fail", 0.97)
    assert compare(base, new).verdict == "regression" and compare(new, base).verdict != "regression"
    for report in (of_run(new), of_comparison(compare(base, new))):
        assert "tenant core, 3 of 3" in report.reason and "| tenant core | 3 | 3 | broken |" in formats.markdown(report)


def test_a_tenant_with_two_cases_is_broken_if_nothing_else_fails():
    run = gate(lambda question, tenant: REFUSAL if tenant == "j" else FINE, *tenants(**dict.fromkeys("abcdefghij", 2)))
    assert (run.summary.verdict, run.summary.pass_rate) == ("fail", 0.9)


def test_scattered_failures_blame_no_tenant():
    cases = tenants(**dict.fromkeys("abcdefghij", 5))
    cases[::17] = [golden(case.id, "Hard?", attributes=case.interaction.attributes) for case in cases[::17]]
    summary = gate(lambda question, tenant: REFUSAL if question == "Hard?" else FINE, *cases).summary
    assert (summary.verdict, summary.failed) == ("pass", 3)


def test_the_overrides_of_a_tenant_apply():
    checks = {"overrides": [{"slice": {"tenant": "ac*"}, "must_match": ["Acme"]}]}
    given = Settings(mapping={"slice_by": ["tenant"]}, checks=checks)
    run = gate(lambda question: FINE, *tenants(acme=1, bolt=1), given=given)
    assert [case.status for case in run.cases] == ["failed", "passed"]


def test_a_simulated_user_is_the_scenarios_caller():
    def model(request):
        if "persona" in request.case:
            return completion(json.dumps({"reason": "", "state": "goal_met", "message": ""}))
        return request.verdict(5)

    table = b"scenario,goal,opening,Tenant,user_id\nLate,Know,Hi,acme,7\nLate,Know,Hi,bolt,8\n"
    scenarios = read_scenarios(io.BytesIO(table), "s.csv", ["tenant"])
    scenarios += from_golden([golden(label="bad", output="No.", attributes={"tenant": "core"}, user_id="9")])
    calls = set()
    app = PythonApp(lambda question, tenant, user_id: calls.add((tenant, user_id)) or FINE)
    with ScriptedLLM(model) as llm:
        assert simulate(scenarios, app, Options(), settings(llm)).summary.passed == 3
    assert calls == {("acme", "7"), ("bolt", "8"), ("core", "9")}


def test_the_command_reads_tenants_from_a_column(tmp_path):
    (tmp_path / "sidecar.toml").write_text('[mapping]\nslice_by = ["tenant"]\n')
    (tmp_path / "app.py").write_text(
        f"def answer(q, tenant=None):\n    return {REFUSAL!r} if tenant == 'b' else {FINE!r}"
    )
    rows = [f"When does order {n} come?,{tenant}" for tenant, size in (("a", 28), ("b", 2)) for n in range(size)]
    (tmp_path / "set.csv").write_text("\n".join(["question,Tenant", *rows]))
    result = cli("gate", "run", "set.csv", "--app", "app.py:answer", "--no-judge", cwd=tmp_path)
    assert result.returncode == 1 and "tenant b, 2 of 2" in result.stdout
