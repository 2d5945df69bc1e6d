"""The page at /, in real Chromium against a real server."""

import io

import numpy as np
import openpyxl
import pytest
from playwright.sync_api import expect
from scipy import stats

import ebshrink
from benchmarks.load_server import running_server
from tests.report.browsing import answer, as_csv, choose, download, downloaded_table, pick, unfolded
from tests.report.cases import sparse

KEY = "key-for-this-test"
MARKUP = "<img src=x onerror=\"document.title='ran'\">"
Z, S = sparse(300)


def test_the_example_goes_from_button_to_report_to_table(page, server):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.get_by_role("button", name="Try a simulated example").click()
    expect(page.get_by_text("These A/B tests are simulated")).to_be_visible()
    report = answer(page)
    table = {name: np.array(cells) for name, cells in downloaded_table(page).items()}
    marked = table.pop("eb_discovery") == "true"
    table = {name: cells.astype(float) for name, cells in table.items() if name != "name"}
    assert (marked == (table["eb_s_value"] <= 0.05)).all()
    explained = page.locator("#outputs div:not([hidden]) dt").all_text_contents()
    assert set(explained) == {"eb_discovery", *(name for name in table if name.startswith("eb_"))}

    found = marked.sum()
    expect(report.locator(".headline")).to_contain_text(f"{found} of 1,500 rows clearly differ from 0")
    raw, shrunken = (np.mean((table[name] - table["true_lift"]) ** 2) for name in ("estimate", "eb_mean"))
    assert shrunken < raw / 2
    assert report.locator("img").evaluate_all("all => all.map(each => each.naturalWidth > 0)") == [True] * 4
    assert f"{found} of 1,500 rows" in download(page, "Save the report").path().read_text()
    assert all(address.startswith((server.url, "data:", "blob:")) for address in addresses)


def test_a_dropped_file_with_unknown_columns_takes_the_chosen_ones(page):
    transfer = page.evaluate_handle(
        "text => { const all = new DataTransfer(); all.items.add(new File([text], 'ab.csv')); return all }",
        as_csv({"noise": S.tolist(), "gain": Z.tolist(), "arm": ["a", "b"] * 150}),
    )
    page.locator("h1").dispatch_event("drop", {"dataTransfer": transfer})
    expect(page.get_by_text("Choose the columns below")).to_be_visible()
    unfolded(page, "Estimates").select_option(label="gain")
    unfolded(page, "Standard errors").select_option(label="noise")
    unfolded(page, "Family").select_option("point_normal")
    pick(page, "Answer separately for each", "arm")

    expect(answer(page).locator(".headline").first).to_contain_text(
        "of 300 rows clearly differ from 0, in every group"
    )
    expected = ebshrink.estimate_grouped(Z, S, ["a", "b"] * 150, prior="point_normal").posterior["mean"]
    np.testing.assert_allclose(np.array(downloaded_table(page)["eb_mean"], float), expected)
    page.get_by_label("Format").select_option(label="Excel")
    saved = download(page, "Download the table")
    assert saved.suggested_filename == "ab-shrunk.xlsx"
    sheet = openpyxl.load_workbook(io.BytesIO(saved.path().read_bytes())).active
    cells = {name: values for name, *values in sheet.iter_cols(values_only=True)}
    np.testing.assert_allclose(cells["eb_mean"], expected)
    assert set(cells["eb_discovery"]) == {True, False}

    unfolded(page, "Family").select_option("horseshoe")
    expect(page.get_by_role("button", name="Download the table")).to_be_hidden()


@pytest.mark.parametrize(
    ("columns", "used"),
    [
        ({"z": Z.tolist()}, "Estimates: z. Standard errors: 1."),
        ({"logFC": [1, 2], "P.Value": [0.3, 0.01]}, "Standard errors: derived from the p-value P.Value."),
        ({"odds_ratio": [1.2, 3], "standard_error": [0.3, 0.2]}, "Estimates: log(odds_ratio)."),
    ],
)
def test_recognised_columns_need_only_confirming(page, columns, used):
    choose(page, columns)
    expect(answer(page).get_by_text(used)).to_be_visible()


def test_a_column_named_like_a_number_is_taken_as_the_column(page):
    choose(page, {"beta": [3, -9], "se": [7, 7], "2024": [0.001, 0.001]})
    unfolded(page, "Standard errors").select_option(label="2024")
    answer(page)
    np.testing.assert_allclose(np.array(downloaded_table(page)["eb_mean"], float), [3, -9], atol=1e-4)


def test_users_text_stays_text_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    choose(
        page,
        {
            "id": [f"{MARKUP}{row}" for row in range(300)],
            "beta": Z.tolist(),
            "se": S.tolist(),
            MARKUP: ["x"] * 300,
        },
        MARKUP,
    )
    expect(page.get_by_role("columnheader", name=MARKUP)).to_be_visible()
    report = answer(page)
    expect(report.get_by_role("heading", level=1)).to_have_text(MARKUP)
    expect(report.get_by_role("rowheader", name=MARKUP).first).to_be_visible()
    assert page.locator("img[src=x]").count() == report.locator("img[src=x]").count() == 0
    for root in (page.locator("html"), report.locator("html")):
        assert root.evaluate("root => root.scrollWidth <= root.clientWidth")
    assert report.locator("html").evaluate("root => root.scrollHeight <= root.clientHeight")


def test_errors_name_their_cause_and_leave_the_page_usable(page):
    choose(page, b"beta,se\n1,1\n2\n3,1\n")
    expect(page.locator("#file-step").get_by_role("alert")).to_contain_text("line 3")
    choose(page, {"beta": [1, 2, 3], "se": [1, -1, 1]})
    page.get_by_role("button", name="Answer the question").click()
    expect(page.locator("#question-step").get_by_role("alert")).to_contain_text("line 3, column 'se'")
    expect(page.locator("#file-step").get_by_role("alert")).to_be_empty()

    unfolded(page, "Standard errors").select_option(label="One number for all")
    unfolded(page, "Standard errors, as one number").fill("1")
    expect(answer(page).get_by_text("There are few rows")).to_be_visible()
    page.context.set_offline(True)
    page.get_by_role("button", name="Download the table").click()
    expect(page.locator("#result-step").get_by_role("alert")).to_contain_text("could not be reached")


TABLE = {"gene": [f"g{row}" for row in range(300)], "beta": Z.tolist(), "se": S.tolist()}


def test_choices_stay_with_a_mended_copy_and_leave_with_an_unrelated_file(page):
    unnamed = {"gain": Z.tolist(), "noise": S.tolist()}
    choose(page, unnamed)
    unfolded(page, "Estimates").select_option(label="gain")
    unfolded(page, "Standard errors").select_option(label="noise")
    unfolded(page, "Family").select_option("horseshoe")
    unfolded(page, "Shrink towards").select_option("estimate")
    unfolded(page, "Start of new names").fill("my_")

    choose(page, {"noise": S.tolist()[1:], "gain": Z.tolist()[1:]}, "mended.csv")
    expect(page.get_by_text("your choices were kept")).to_be_visible()
    expect(answer(page).get_by_text("Estimates: gain. Standard errors: noise.")).to_be_visible()
    assert "my_mean" in downloaded_table(page)

    choose(page, {"gene": ["a", "b", "c"], "beta": [1, 5, 0], "se": [1, 1, 1]}, "other.csv")
    expect(page.get_by_text("other.csv")).to_be_visible()
    for label in ("Family", "Shrink towards", "Start of new names"):
        expect(unfolded(page, label)).to_have_value("")


def test_a_value_is_a_ratio_only_while_the_chosen_column_is(page):
    choose(page, {"odds_ratio": [1.2, 3], "standard_error": [0.3, 0.2], "gain": [1, 2]})
    expect(page.get_by_text("Compared with, as a ratio")).to_be_visible()
    unfolded(page, "Estimates").select_option(label="gain")
    expect(page.get_by_text("Compared with, as a ratio")).to_be_hidden()


def test_both_levels_and_a_threshold_can_be_set(page):
    half = stats.norm.ppf(0.9) * S
    choose(page, {"gain": Z.tolist(), "a, b": (Z - half).tolist(), "7 up": (Z + half).tolist()})
    unfolded(page, "Estimates").select_option(label="gain")
    unfolded(page, "Their uncertainty is given by").select_option("ci")
    page.get_by_label("Lower ends").select_option(label="a, b")
    page.get_by_label("Upper ends").select_option(label="7 up")
    page.get_by_label("Level of those intervals").fill("0.8")
    unfolded(page, "Level of the results").fill("0.9")
    page.get_by_label("What beats a value?").check()
    page.get_by_label("The value to beat").fill("-1")
    expect(answer(page).get_by_role("columnheader", name="90% interval").first).to_be_visible()
    table = downloaded_table(page)
    expected = ebshrink.estimate(Z, S, level=0.9, threshold=-1, outputs=["lower", "probability_above"])
    for name, column in expected.posterior.items():
        np.testing.assert_allclose(np.array(table[f"eb_{name}"], float), column, atol=1e-4)


def test_counts_and_covariates_are_offered(page):
    trials = np.arange(40, 100)
    events, kind = trials * (1 + trials % 3) // 5, ["a", "b", "c"] * 20
    choose(page, {"sales": events.tolist(), "visits": trials.tolist(), "kind": kind})
    unfolded(page, "The table holds").select_option("trials")
    unfolded(page, "Events").select_option(label="sales")
    unfolded(page, "Trials").select_option(label="visits")
    pick(page, "Let it depend on", "kind")
    answer(page)
    expected = ebshrink.estimate_counts(events, trials=trials, covariates={"kind": kind}).posterior["mean"]
    np.testing.assert_allclose(np.array(downloaded_table(page)["eb_mean"], float), expected)

    unfolded(page, "The table holds").select_option("exposure")
    unfolded(page, "Exposure").select_option(label="One number for all")
    unfolded(page, "Exposure, as one number").fill("2")
    page.get_by_role("group", name="Let it depend on").get_by_label("kind").uncheck()
    answer(page)
    expected = ebshrink.estimate_counts(events, exposure=2).posterior["mean"]
    np.testing.assert_allclose(np.array(downloaded_table(page)["eb_mean"], float), expected)


def test_a_list_of_hits_can_be_declared(page):
    z, s = sparse(3000)
    is_hit = np.abs(z / s) > stats.norm.isf(0.005)
    z, s = z[is_hit], s[is_hit]
    choose(page, {"beta": z.tolist(), "se": s.tolist()})
    unfolded(page, "Kept only if p is below").fill("1e-2")
    answer(page)
    expected = ebshrink.estimate(z, s, selected_p=0.01).posterior["mean"]
    np.testing.assert_allclose(np.array(downloaded_table(page)["eb_mean"], float), expected)


def test_a_clash_of_names_is_settled_before_the_fit(page):
    choose(page, TABLE | {"eb_sd": ["mine"] * 300})
    expect(page.get_by_text("The new names will start with eb2_")).to_be_visible()
    answer(page)
    assert {"eb_sd", "eb2_sd"} <= downloaded_table(page).keys()
    unfolded(page, "Start of new names").fill("eb_")
    expect(page.get_by_text("Choose another start")).to_be_visible()


def test_any_of_many_groups_can_be_opened(page):
    noise = np.where(np.arange(300) % 25 == 24, 0.1 * S, Z)
    choose(page, TABLE | {"beta": noise, "arm": [f"arm {row % 25}" for row in range(300)]})
    pick(page, "Answer separately for each", "arm")
    group = answer(page).locator('.group[data-group="arm 24"]')
    expect(group).to_have_count(0)
    page.get_by_label("Open a group").fill("arm 24")
    page.keyboard.press("Enter")
    expect(group.get_by_role("rowheader", name="g24", exact=True)).to_be_visible()
    page.get_by_label("Open a group").fill("arm 25")
    page.keyboard.press("Enter")
    expect(page.locator("#result-step").get_by_role("alert")).to_contain_text("'arm 25'")


def test_a_warning_offers_its_remedy_and_an_error_names_its_control(page):
    choose(page, TABLE | {"beta": (Z + 5).tolist()})
    report = answer(page)
    assert "`" not in download(page, "Save the report").path().read_text()
    report.get_by_role("button", name="Shrink towards 0").click()
    expect(page.locator("#result-step")).to_be_visible()
    expect(report.get_by_text("The centre was estimated")).to_have_count(0)
    expected = ebshrink.estimate(Z + 5, S, mode=0).posterior["mean"]
    np.testing.assert_allclose(np.array(downloaded_table(page)["eb_mean"], float), expected)
    unfolded(page, "Level of the results").fill("1")
    page.get_by_role("button", name="Answer the question").click()
    expect(page.locator("#question-step").get_by_role("alert")).to_contain_text("“Level of the results”")


def test_an_errors_remedy_works_when_it_is_pressed(page):
    choose(page, TABLE | {"beta": ["lost", *Z[1:]]})
    page.get_by_role("button", name="Answer the question").click()
    page.get_by_role("button", name="Read 'lost' as missing").click()
    expect(page.frame_locator("#report").locator(".headline")).to_contain_text("of 299 genes")


def test_columns_that_are_only_likely_are_one_press_away(page):
    choose(page, {"gain": Z, "its stderr": S, "days": [7] * 300})
    page.locator("#problem").get_by_role("button").click()
    expect(page.locator("#used")).to_contain_text("standard errors its stderr")


def test_how_a_file_is_read_takes_effect_at_once_and_leaves_with_the_file(page):
    choose(page, b"beta,se\n1,1\nbeta,se\n-999,1\n2,1\n3,1\n")
    page.get_by_text("How the file is read").click()
    page.get_by_label("Header line").fill("3")
    expect(page.locator("#file-size")).to_have_text("3 rows")
    page.get_by_label("Missing marks").fill("-999")
    answer(page)
    assert downloaded_table(page)["eb_mean"][0] == ""
    choose(page, TABLE)
    expect(page.locator("#file-size")).to_have_text("300 rows")


@pytest.mark.parametrize(("names", "words"), [(["a.csv", "b.csv"], "That was 2 files"), ([""], "a folder")])
def test_a_drop_that_cannot_be_used_is_explained_in_view(page, tmp_path, names, words):
    for name in filter(None, names):
        (tmp_path / name).write_text("z,s\n1,1\n")
    page.set_viewport_size({"width": 360, "height": 500})
    choose(page, TABLE)
    page.get_by_role("button", name="Answer the question").scroll_into_view_if_needed()
    data = {"items": [], "files": [str(tmp_path / name) for name in names], "dragOperationsMask": 1}
    browser = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send("Input.dispatchDragEvent", {"type": step, "x": 100, "y": 100, "data": data})
    expect(page.get_by_text(words)).to_be_in_viewport()


def test_the_docs_open_beside_the_work_and_both_run_under_a_prefix(browser):
    with running_server(root_path="tools/eb/") as server, browser.new_context() as context:
        addresses = []
        context.on("request", lambda request: addresses.append(request.url))
        page = context.new_page()
        page.goto(f"{server.url}/tools/eb")
        choose(page, TABLE)
        report = answer(page)
        with context.expect_page() as opened:
            page.get_by_role("link", name="API docs").click()
        docs = opened.value
        docs.get_by_text("List the families").click()
        docs.get_by_role("button", name="Execute").click()
        expect(docs.locator(".live-responses-table")).to_contain_text("point_laplace")
        expect(report.locator(".headline")).to_be_visible()
        assert all(each.startswith((f"{server.url}/tools/eb", "data:", "blob:")) for each in addresses)
        # As from a proxy that strips the prefix.
        for path in ("/", "/static/page.js", "/docs", "/healthz"):
            assert context.request.get(server.url + path).ok


def test_the_page_asks_for_the_key_and_carries_on(browser):
    with running_server(api_key=KEY) as server, browser.new_page() as page:
        page.goto(server.url)
        page.get_by_label("API key").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_text("The service refused that key.")).to_be_visible()
        with page.expect_response("**/v1/priors"):
            page.get_by_role("button", name="Try a simulated example").click()
        page.get_by_label("API key").fill(KEY)
        page.keyboard.press("Enter")
        answer(page)
        assert len(downloaded_table(page)["eb_mean"]) == 1500
        assert page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length") == 0
        assert KEY not in page.url + server.log_file.read_text()


def test_a_long_table_is_fitted_jointly(page):
    z = np.column_stack([Z, Z + np.random.default_rng(0).normal(0, S)])
    choose(
        page,
        {
            "gene": np.arange(600) // 2,
            "tissue": ["liver", "lung"] * 300,
            "beta": z.ravel(),
            "se": S.repeat(2),
        },
    )
    # What many conditions do not take is put away, and not sent.
    pick(page, "Answer separately for each", "tissue")
    page.get_by_label("What do the conditions share?").check()
    expect(page.get_by_text("Answer separately for each")).to_be_hidden()
    report = answer(page)
    expect(report.get_by_alt_text("Sharing between conditions")).to_be_visible()
    expect(report.locator(".headline").last).to_contain_text("of 300 genes")
    expect(report.get_by_text("Standard errors: se. Ids: gene. Conditions: tissue.")).to_be_visible()
    expected = ebshrink.estimate_joint(z, np.column_stack([S, S])).posterior["mean"]
    np.testing.assert_allclose(np.array(downloaded_table(page)["eb_mean"], float), expected.ravel())


def test_a_wide_table_is_fitted_jointly_unless_one_pair_is_chosen(page):
    z = np.column_stack([Z, Z + np.random.default_rng(0).normal(0, S)])
    choose(page, {"beta_liver": z[:, 0], "se_liver": S, "beta_lung": z[:, 1], "se_lung": S})
    expect(page.locator("#used")).to_contain_text("beta_*; standard errors se_*; conditions liver, lung")
    expect(answer(page).get_by_alt_text("Sharing between conditions")).to_be_visible()
    expected = ebshrink.estimate_joint(z, np.column_stack([S, S])).posterior["mean"]
    np.testing.assert_allclose(np.array(downloaded_table(page)["eb_mean_lung"], float), expected[:, 1])

    unfolded(page, "Estimates").select_option(label="beta_liver")
    unfolded(page, "Standard errors").select_option(label="se_liver")
    expect(answer(page).get_by_text("Estimates: beta_liver. Standard errors: se_liver.")).to_be_visible()


def test_picked_errors_whose_names_say_nothing_are_paired_in_the_order_of_picking(page):
    choose(page, {"Liver": Z, "Lung": Z, "second": 2 * S, "first": S})
    page.get_by_label("What do the conditions share?").check()
    pick(page, "The estimates, one for each condition", "Liver", "Lung")
    pick(page, "Their standard errors", "first", "second")
    expect(page.locator("#paired")).to_have_text("The standard errors are first in Liver; second in Lung.")


def test_plain_counts_are_recognised(page):
    choose(page, {"ad": list("abc"), "clicks": [3, 10, 0], "views": ["1,200", "2,000", "300"]})
    expect(page.locator("#holds")).to_have_value("trials")
    expect(answer(page).locator("body")).to_contain_text("views")
    assert len(set(downloaded_table(page)["eb_mean"])) == 3
