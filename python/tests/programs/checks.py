"""A job runs many checks, since starting one is slow. The first that fails ends it."""

import contextlib

_checks = []


def check(function):
    _checks.append(function)
    return function


@contextlib.contextmanager
def raises(kind, *texts):
    try:
        yield
    except kind as error:
        assert all(text in str(error) for text in texts), f"{texts} not in: {error}"
    else:
        raise AssertionError(f"no {kind.__name__} with {texts}")


def run_checks(rank):
    for function in _checks:
        function()
    print(f"rank {rank} passed {len(_checks)} checks\n", end="", flush=True)
