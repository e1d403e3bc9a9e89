from sidecar.model.lockstep import alone, together


def count_to(number, log):
    for step in range(number):
        log.append((number, step))
        yield
    return 60 // (number % 7)


def test_each_ends_as_it_would_alone_and_a_failure_stops_no_other():
    results = together({number: count_to(number, []) for number in range(150)})
    assert {number for number, result in results.items() if type(result) is ZeroDivisionError} == set(range(0, 150, 7))
    assert all(results[number] == alone(count_to(number, [])) for number in range(150) if number % 7)


def test_they_take_turns_and_each_turn_is_announced():
    log = []
    together({number: count_to(number, log) for number in (2, 1)}, log.append)
    assert log == [2, (2, 0), 1, (1, 0), 2, (2, 1), 1, 2]
