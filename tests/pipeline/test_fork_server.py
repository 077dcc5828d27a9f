"""Commands behave in the fork server as they do in a new interpreter."""

import os

import pytest

from helpers.synthetic_images import save_image


@pytest.mark.parametrize(
    ("command", "ok"),
    [
        ("patternbench predict bayes images --format csv", True),
        ("patternbench predict bayes missing.png", False),
        ("patternbench --unknown-flag", False),
        ("dvc metrics show", True),
    ],
)
def test_the_output_matches_that_of_a_new_interpreter(project, digits, command, ok):
    save_image(digits.test.get_display_image(0), project.root / "images/a.png")
    assert project.run(*command.split(), ok=ok) == project.run(*command.split(), ok=ok, env=os.environ)
