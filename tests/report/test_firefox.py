"""The upload page from file to download in stock Firefox, which Playwright cannot drive."""

import csv
import shutil
import socket

import numpy as np
import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException
from marionette_driver.marionette import Marionette

import ebshrink
from benchmarks.load_server import running_server
from tests.report.cases import sparse

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
pytestmark = pytest.mark.skipif(not FIREFOX, reason="tested only with firefox on PATH")


@pytest.fixture
def firefox(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    downloads = {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path)}
    browser = Marionette(
        bin=FIREFOX, port=port, headless=True, prefs=downloads, gecko_log=str(tmp_path / "gecko.log")
    )
    try:
        browser.start_session({"strictFileInteractability": False})
        yield browser
    finally:
        browser.cleanup()


def test_a_file_goes_to_a_report_and_a_table(firefox, tmp_path):
    z, s = sparse(200)
    z, arm = z + 500, np.arange(200) % 2
    np.savetxt(tmp_path / "ab.csv", np.c_[z, s, arm], "%.17g", ",", header="beta,se,arm", comments="")
    wait = Wait(firefox, timeout=60, ignored_exceptions=NoSuchElementException).until

    def shown(selector):
        wait(lambda _: firefox.find_element(By.CSS_SELECTOR, selector).is_displayed())
        return firefox.find_element(By.CSS_SELECTOR, selector)

    with running_server() as server:
        firefox.navigate(server.url)
        firefox.find_element(By.ID, "file").send_keys(str(tmp_path / "ab.csv"))
        shown("[name=group_by] input").click()
        shown("#question-step button.primary").click()

        firefox.switch_to_frame(shown("#report"))
        assert shown(".headline").text == "All 200 rows clearly differ from 0, in every group."
        assert shown(".warnings button").text == "Shrink towards 0"
        assert (
            firefox.execute_script("return [...document.images].map(each => each.naturalWidth > 0)")
            == [True] * 8
        )
        # The frame follows its content when a group is folded away.
        shown(".group summary").click()
        gap = "return Math.abs(window.innerHeight - document.body.offsetHeight)"
        wait(lambda _: firefox.execute_script(gap) <= 2)

        firefox.switch_to_frame()
        shown("#download-table").click()
        saved = tmp_path / "ab-shrunk.csv"
        wait(lambda _: saved.exists() and saved.read_text().count("\n") == 201)
    means = [float(row["eb_mean"]) for row in csv.DictReader(saved.read_text().splitlines())]
    np.testing.assert_allclose(means, ebshrink.estimate_grouped(z, s, arm).posterior["mean"])
