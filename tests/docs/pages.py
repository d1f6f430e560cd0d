"""The manual's pages, and the code in them."""

import doctest
import re
from pathlib import Path

import jax

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]


def blocks(page):
    """The language and the text of each block of Python."""
    return re.findall(r"^```(python|pycon)\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


def run_session(text, title, names):
    """Runs `>>>` examples in `names`, and checks what they print."""
    examples = doctest.DocTestParser().get_doctest(text, {}, title, None, 0)
    examples.globs = names
    with jax.enable_x64(False):
        results = doctest.DocTestRunner().run(examples, clear_globs=False)
    assert results.attempted > 0
    assert results.failed == 0


def run_page(page):
    """Runs the blocks in their order, as a reader would, and gives the names that they define."""
    names = {"__name__": "__main__"}
    for language, text in blocks(page):
        if language == "pycon":
            run_session(text, page, names)
        else:
            with jax.enable_x64(False):
                exec(compile(text, page, "exec"), names)
    return names
