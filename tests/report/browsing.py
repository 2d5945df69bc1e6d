"""Drives the page at / as its user does."""

import csv
import io

from playwright.sync_api import expect


def as_csv(columns):
    text = io.StringIO()
    csv.writer(text).writerows([list(columns), *zip(*columns.values(), strict=True)])
    return text.getvalue()


def choose(page, columns, name="results.csv"):
    content = columns if isinstance(columns, bytes) else as_csv(columns).encode()
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a file").click()
    chooser.value.set_files({"name": name, "mimeType": "text/csv", "buffer": content})


def answer(page):
    page.get_by_role("button", name="Answer the question").click()
    report = page.frame_locator("#report")
    expect(page.locator("#result-step")).to_be_visible()
    return report


def download(page, button):
    with page.expect_download() as saved:
        page.get_by_role("button", name=button).click()
    return saved.value


def downloaded_table(page):
    rows = list(csv.DictReader(io.StringIO(download(page, "Download the table").path().read_text())))
    return {name: [row[name] for row in rows] for name in rows[0]}


def unfolded(page, label):
    """A control, wherever it is folded away."""
    expect(page.locator("#question-step")).to_be_visible()
    page.locator("#more, #columns").evaluate_all("folds => folds.forEach(each => each.open = true)")
    return page.get_by_role("combobox", name=label, exact=True).or_(
        page.locator("input:visible").and_(page.get_by_label(label, exact=True))
    )


def pick(page, legend, *columns):
    unfolded(page, legend)
    for column in columns:
        page.get_by_role("group", name=legend).get_by_label(column, exact=True).check()
