from tests.bench.interfaces import left_out


def test_the_benchmark_calls_every_route_and_command(tmp_path):
    assert left_out(tmp_path) == [], "Add them to tests/bench/calls.py."
