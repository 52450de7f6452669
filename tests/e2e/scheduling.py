"""The order in which tests start, when several workers share the machine."""

from pathlib import Path

import pytest

from receivers import until


def has_head_start(item):
    return "head_start" in item.fixturenames


def pytest_collection_modifyitems(items):
    """Long tests and groups go early, so that no worker is left with one when the others have finished."""

    def is_long(item):
        return any(map(item.get_closest_marker, ("long", "xdist_group")))

    items.sort(key=lambda item: (not has_head_start(item), not is_long(item)))


def flag(item):
    """The file that ends a test's head start. Workers' temporary folders lie side by side."""
    return Path(item.config.option.basetemp).parent / f"started-{item.session.items.index(item)}"


def in_parallel(item):
    return hasattr(item.config, "workerinput")


@pytest.fixture
def head_start(request):
    """For a test that needs the processors to itself at first. The others begin once it calls this."""

    def end():
        if in_parallel(request.node):
            flag(request.node).touch()

    yield end
    end()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if in_parallel(item) and not has_head_start(item):
        for ahead in filter(has_head_start, item.session.items):
            until(flag(ahead).exists, seconds=600)
