"""What tests of pages share."""

from contextlib import contextmanager

from playwright.sync_api import expect

# A first fit may have to compile its solver.
expect.set_options(timeout=90_000)

# Names and levels that would be markup, a template, TeX or a command anywhere that they were not kept as text.
TARGET = "<b>it's</b> %{x} $y$"
FEATURE = '</script><img src=x onerror="alert(1)">'
CATEGORY = "a`touch hacked`&amp;$(touch hacked)\\"
LEVELS = ["'; touch hacked; '", "<a href='/x'>b</a>", "<br>%{y}"]


def odd_columns():
    return {
        FEATURE: [1 + row % 7 for row in range(60)],
        CATEGORY: [LEVELS[row % 3] for row in range(60)],
        TARGET: [row % 7 + 3 * (row % 3) + row % 5 for row in range(60)],
    }


@contextmanager
def without_errors(page, refusals=()):
    """Chromium logs every answer of 400 or more as an error, so the statuses that a test provokes are listed."""
    logged = []
    page.context.on("console", lambda message: message.type in ("error", "warning") and logged.append(message.text))
    page.context.on("weberror", lambda error: logged.append(str(error.error)))
    page.context.on("dialog", lambda dialog: (logged.append("a dialog opened"), dialog.dismiss()))
    yield
    assert len(logged) == len(refusals), logged
    assert all(f"status of {status}" in text for text, status in zip(logged, refusals, strict=True)), logged


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


_BROKEN_WORDS = """() => {
    const broken = [];
    for (const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT); texts.nextNode(); ) {
        for (const word of texts.currentNode.data.matchAll(/\\p{Lu}?\\p{Ll}+/gu)) {
            const range = new Range();
            range.setStart(texts.currentNode, word.index);
            range.setEnd(texts.currentNode, word.index + word[0].length);
            const lines = [...range.getClientRects()].filter(({ width }) => width).map(({ top }) => top);
            if (new Set(lines).size > 1 && texts.currentNode.parentElement.checkVisibility()) broken.push(word[0]);
        }
    }
    return broken;
}"""


def broken_words(page):
    """The words that start on one line and end on the next."""
    return page.evaluate(_BROKEN_WORDS)
