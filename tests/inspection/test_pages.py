"""The evaluation page and the audit page."""

import json
import re
from dataclasses import replace
from unittest import mock

import numpy as np
from sklearn.metrics import confusion_matrix
from sklearn.neighbors import NearestNeighbors

from helpers.browser import evaluate_in_browser, requires_chromium
from patternbench.core.arrays import flat
from patternbench.datasets.split import DatasetMetadata, Split
from patternbench.inspection import audit_page, evaluation_page, occlusion, page
from patternbench.inspection.audit_page import AuditCard, render_audit_page
from patternbench.inspection.samples import NamedSplit
from patternbench.model.config import ExperimentConfig
from patternbench.preprocessing.embed import Embed
from patternbench.training.trainer import fit_model

MARKUP = "</script><b>螺丝&'\""


def name_samples(split, prefix):
    return NamedSplit(split, [f"{prefix}{index}.png" for index in range(len(split.labels))])


def fit_min_distance(split):
    return fit_model(ExperimentConfig("data", "min_distance"), split)


def render_page(train, test, prefix="test"):
    model = fit_min_distance(train)
    predictions = model.compute_predictions(test.images)
    training = name_samples(train, "train")
    html = evaluation_page.render_evaluation_page(
        MARKUP, model, name_samples(test, prefix), predictions, training, [MARKUP]
    )
    return html, predictions


def parse_data(html):
    return json.loads(re.search('type="application/json">(.*?)</script>', html)[1])


@requires_chromium
def test_cells_keys_and_the_slider_work_in_a_browser(digits, tmp_path):
    metadata = replace(digits.train.metadata, classes=[f"{MARKUP}{digit}" for digit in range(10)])
    train, test = (replace(split, metadata=metadata) for split in (digits.train, digits.test))
    html, predictions = render_page(train, test, MARKUP)
    (tmp_path / "page.html").write_text(html, "utf-8")
    is_wrong = predictions.labels != test.labels
    worst = np.where(is_wrong, predictions.confidences, 0).argmax()
    label, answer = test.labels[worst], predictions.labels[worst]
    result = evaluate_in_browser(
        tmp_path / "page.html",
        f"""
        const rows = [...page.querySelectorAll("tbody tr")];
        const readMatrix = () => rows.map(row => [...row.querySelectorAll("td")].map(cell => +cell.textContent));
        const readNames = () => [...page.querySelectorAll(".card h3")].map(heading => heading.textContent);
        const result = {{matrix: readMatrix(), first: readNames()[0], title: page.querySelector("h1").textContent}};
        result.imageCount = page.querySelector(".card").querySelectorAll("img").length;
        const button = rows[{label}].cells[{answer + 1}].firstChild;
        button.click();
        result.cell = readNames();
        button.focus();
        button.dispatchEvent(new KeyboardEvent("keydown", {{key: "ArrowDown", bubbles: true}}));
        result.focusedRow = rows.indexOf(page.activeElement.closest("tr"));
        const slider = page.getElementById("threshold");
        slider.value = 90;
        slider.dispatchEvent(new Event("input"));
        return {{...result, thresholded: readMatrix(), totals: page.getElementById("totals").textContent}};
        """,
    )
    assert (result["title"], result["first"], result["imageCount"]) == (MARKUP, f"{MARKUP}{worst}.png", 5)
    in_cell = np.flatnonzero((test.labels == label) & (predictions.labels == answer))
    assert sorted(result["cell"]) == sorted(f"{MARKUP}{index}.png" for index in in_cell)
    assert result["focusedRow"] == min(label + 1, 9)
    thresholded = np.where(predictions.confidences >= 0.9, predictions.labels, -1)
    assert (thresholded == -1).any()
    for key, answers in (("matrix", predictions.labels), ("thresholded", thresholded)):
        assert result[key] == confusion_matrix(test.labels, answers, labels=[*range(10), -1])[:-1].tolist()
    assert f"{(thresholded == -1).sum()} unknown" in result["totals"]


def test_feature_vectors_get_their_nearest_training_samples():
    vectors = np.random.default_rng(0).normal(size=(90, 2))
    split = Split(vectors, np.arange(90) % 3, DatasetMetadata(["a", "b", "c"]))
    train = split[np.arange(60)]
    test = replace(split[np.arange(60, 90)], metadata=DatasetMetadata(["a", "b", "c", "new"]), labels=np.arange(30) % 4)
    path, *_, images = parse_data(render_page(train, test)[0])["samples"][0]
    query = test.images[[int(re.search(r"\d+", path)[0])]]
    [expected] = NearestNeighbors(n_neighbors=3).fit(flat(train.images)).kneighbors(query, return_distance=False)
    assert [neighbour[0] for neighbour in images["neighbours"]] == [f"train{index}.png" for index in expected]
    assert images["thumbnail"] == {"values": "{:.3g}, {:.3g}".format(*query[0])}


def test_a_full_page_counts_all_samples_and_names_the_mistakes_first(monkeypatch):
    monkeypatch.setattr(evaluation_page, "MAX_PAGE_BYTES", 200_000)
    monkeypatch.setattr(page, "_MAX_THUMBNAIL_BYTES", 30_000)
    images = np.random.default_rng(0).integers(256, size=(150, 8, 8), dtype=np.uint8)
    train = Split(images, np.arange(150), DatasetMetadata([f"class {index}" for index in range(150)]))
    test = train[np.arange(6000) % 150]
    test.labels[-1000:] = (test.labels[-1000:] + 1) % 150
    html, _ = render_page(train, test)
    data = parse_data(html)
    assert len(html.encode()) <= 200_000
    assert len(data["samples"]) < sum(entry[-1] for entry in data["counts"]) == 6000
    assert {f"test{index}.png" for index in range(5000, 6000)} <= {row[0] for row in data["samples"]}
    assert len(data["matrixClasses"]) == 120


def test_occlusion_finds_the_deciding_region_and_skips_padding():
    images = np.zeros((40, 48, 32), np.uint8)
    images[:, 8:40] = np.random.default_rng(0).integers(90, 110, size=(40, 32, 32))
    labels = np.arange(40) % 2
    images[labels == 1, 10:16, 24:30] = 255
    model = fit_min_distance(Split(images, labels, DatasetMetadata(["good", "spot"])))
    occlusion_map = occlusion.compute_occlusion_map(model, images[1], 1, grid_side=8)
    row, column = np.unravel_index(occlusion_map.argmax(), occlusion_map.shape)
    assert 8 <= row < 16 and column >= 24
    assert not occlusion_map[:8].any() and not occlusion_map[40:].any()


def test_a_slow_backbone_gets_fewer_and_coarser_maps(digits):
    model = fit_min_distance(digits.train)
    assert occlusion.plan_occlusion(model, 120) == (8, 120)
    grid_side, map_count = occlusion.plan_occlusion(
        replace(model, steps=[Embed("dinov2-small").fit(digits.test.images)]), 120
    )
    assert grid_side == 5 and 10 <= map_count <= 20


def test_the_audit_page_loads_only_the_images_that_fit(monkeypatch):
    monkeypatch.setattr(audit_page, "MAX_PAGE_BYTES", 50_000)
    monkeypatch.setattr(page, "MAX_THUMBNAILS", 20)
    load_image = mock.Mock(return_value=np.zeros((8, 8), np.uint8))
    cards = [AuditCard(f"{index}.png", "caption", load_image, []) for index in range(1000)]
    html = render_audit_page("Audit", [], {"Labels": cards, "Outliers": [cards[0]._replace(path="outlier.png")]})
    assert len(html.encode()) <= 50_000 and load_image.call_count == 20
    assert "outlier.png" in html and re.search(r"lists the first \d+ of\s1,000", html)


@requires_chromium
def test_the_audit_page_shows_images_and_names_in_a_browser(tmp_path):
    related = [(MARKUP, lambda: np.zeros((300, 150, 3), np.uint8)), ("vector", lambda: np.array([0.5, 2]))]
    card = AuditCard(MARKUP, MARKUP, lambda: np.zeros((8, 8), np.uint8), related)
    (tmp_path / "page.html").write_text(render_audit_page(MARKUP, [MARKUP], {MARKUP: [card]}), "utf-8")
    script = "return [[...page.images].map(image => image.naturalWidth), page.body.textContent]"
    widths, text = evaluate_in_browser(tmp_path / "page.html", script)
    assert widths == [8, 64] and text.count(MARKUP) == 7 and "0.5, 2" in text
