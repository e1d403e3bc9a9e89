import pytest

from tests.support.browser import chromium, visits


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    with visits(browser) as open_page:
        yield open_page
