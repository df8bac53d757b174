"""The examples in the docstrings of the names that users import, run as they are written."""

import doctest

import pytest
from api_page import exported
from code_blocks import blocks, page


def scope(thing):
    """A reader has the name that the example is of, and none of its module's other imports."""
    return {"__name__": "example", thing.__name__: thing}


EXAMPLES = [
    example
    for name, thing in exported().items()
    for example in doctest.DocTestFinder().find(thing, name, globs=scope(thing))
    if example.examples
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_example_prints_what_it_shows(example):
    runner, said = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), []
    assert runner.run(example, out=said.append).failed == 0, "".join(said)


def test_the_reference_shows_no_example_that_is_not_run():
    run = {line.source for example in EXAMPLES for line in example.examples}
    text = "\n".join(block.text for block in blocks("pycon", [page("api")]))
    shown = {line.source for line in doctest.DocTestParser().get_examples(text)}
    assert shown and shown - run == set()
