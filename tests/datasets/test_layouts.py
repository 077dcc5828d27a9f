"""Each layout of image files gives the right manifest, and each ambiguity an error that names its setting."""

import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from patternbench.core.exceptions import InputError
from patternbench.datasets.ingest.detection import detect_settings, resolve_data_path
from patternbench.datasets.ingest.file_names import get_stem
from patternbench.datasets.ingest.inventory import create_manifest
from patternbench.datasets.ingest.names import get_class_key, normalise_text
from patternbench.datasets.ingest.reading import read_labels
from patternbench.datasets.ingest.settings import IngestSettings

LABELS = ["1", "2", "10"] * 12
NAMES = ["ant", "bee", "cow"] * 12
SPLITS = ["train"] * 30 + ["test"] * 6
CORRECTED = ["2", *LABELS[1:]]
OPERATORS = ["Ann", "Bob"] * 18


def detect_directory(path, **options):
    settings = IngestSettings(str(path), **options)
    manifest = create_manifest(settings)
    return detect_settings(settings, manifest), manifest.notes


def read_manifest(settings):
    manifest = create_manifest(settings)
    read_labels(settings, manifest)
    assert not manifest.list_undecided()
    return manifest


def read_directory(path, **options):
    settings, notes = detect_directory(path, **options)
    manifest = read_manifest(settings)
    manifest.notes += notes
    return manifest


def write_file(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)


def write_images(root, pattern, splits=("train", "test"), count=36):
    """Return the paths. The files are empty, since reading labels decodes nothing."""
    paths = [pattern.format(i=i, label=LABELS[i], name=NAMES[i], split=splits[i >= 30]) for i in range(count)]
    for path in paths:
        write_file(root / path)
    return paths


def write_table(path, header, *columns):
    rows = (",".join(map(str, [f"{i}.png", *cells])) for i, cells in enumerate(zip(*columns, strict=True)))
    write_file(path, "\n".join([header, *rows]))


def assert_samples(manifest, paths, labels=LABELS, splits=(None,) * 36):
    actual = {sample.path: (get_class_key(sample.label), sample.split) for sample in manifest.list_samples()}
    assert actual == dict(zip(paths, zip(map(get_class_key, labels), splits, strict=True), strict=True))


def get_status(manifest, path):
    return next(entry.status for entry in manifest.files if entry.path == path)


def get_group_sizes(manifest):
    return set(Counter(sample.group for sample in manifest.list_samples() if sample.group).values())


@pytest.mark.parametrize(
    "pattern", ["{label}/{i}.png", "unzipped/照片, new/{label}/a b{i}.PNG", "Train/{label}/{i}.bmp", "{label}/{i}.pgm"]
)
def test_class_directories(tmp_path, pattern):
    paths = write_images(tmp_path, pattern)
    for name in (".DS_Store", "1/._0.png", "1/Thumbs.db", "__MACOSX/1/0.png", ".ipynb_checkpoints/0.png", "notes.docx"):
        write_file(tmp_path / name, "junk")
    manifest = read_directory(tmp_path)
    assert_samples(manifest, paths)
    assert get_status(manifest, "__MACOSX/1/0.png") == "hidden or system file"
    assert get_status(manifest, "notes.docx") == "not an image or a table of labels"


@pytest.mark.parametrize(
    ("splits", "held_out"),
    [
        (("train", "test"), "test"),
        (("TRAIN", "Val"), "val"),
        (("seg_train/seg_train", "seg_test/seg_test"), "test"),
        (("cars_train", "cars_test"), "test"),
        (("train", "eval"), "val"),
        (("training", "evaluation"), "test"),
    ],
)
def test_split_directories(tmp_path, splits, held_out):
    paths = write_images(tmp_path, "{split}/{label}/{i}.png", splits)
    assert_samples(read_directory(tmp_path), paths, splits=["train"] * 30 + [held_out] * 6)
    assert_samples(read_directory(tmp_path, ignore_split=True), paths)


@pytest.mark.parametrize("extra", ["test/a.png", "test/unknown/a.png", "test/test/a.png", "train/_unlabeled/a.png"])
def test_unlabelled_images_are_skipped(tmp_path, extra):
    paths = write_images(tmp_path, "train/{label}/{i}.png")
    write_file(tmp_path / extra)
    assert_samples(read_directory(tmp_path), paths)


def test_validation_directory(tmp_path):
    paths = write_images(tmp_path, "{split}/{label}/{i}.png")
    write_file(tmp_path / "valid/1/a.png")
    assert_samples(read_directory(tmp_path), [*paths, "valid/1/a.png"], [*LABELS, "1"], [*SPLITS, "val"])


@pytest.mark.parametrize(
    "classes", [("train", "test tube", "螺丝"), ("mask", "no_mask"), ("good_images", "bad_images"), ("masks", "hats")]
)
def test_classes_with_reserved_words(tmp_path, classes):
    paths = [f"{label}/{name}_{i}.png" for label in classes for name in "ab" for i in range(3)]
    paths = [path.replace("hats/", "hats/x") for path in paths]
    for path in paths:
        write_file(tmp_path / path)
    assert_samples(read_directory(tmp_path), paths, [path.split("/")[0] for path in paths], [None] * len(paths))


def test_split_inside_classes_with_masks(tmp_path):
    paths = write_images(tmp_path, "{label}/{split}/images/{i}.png")
    write_file(tmp_path / "1/train/masks/0.png")
    assert_samples(read_directory(tmp_path), paths, splits=SPLITS)


@pytest.mark.parametrize(
    "pattern",
    [
        "{name}/{i}_mask.png",
        "{name}/{i}_mask_1.png",
        "masks/{i}.png",
        "ground_truth/{name}/{i}_mask.png",
        "Examples/{i}.png",
    ],
)
def test_masks_and_previews_are_skipped(tmp_path, pattern):
    prefix = "Dataset/" if "Examples" in pattern else ""
    paths = write_images(tmp_path, prefix + "{name}/{i}.png")
    write_images(tmp_path, pattern)
    assert_samples(read_directory(tmp_path), paths, NAMES)


def write_pixels(root, pattern, is_mask):
    pixels = np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8)
    paths = write_images(root, pattern)
    for path in paths:
        Image.fromarray(pixels > 99 if is_mask else pixels).save(root / path)
    return paths


@pytest.mark.parametrize(
    ("image_pattern", "mask_pattern"),
    [
        ("{name}/{i}_img.png", "{name}/{i}_mask.png"),
        ("{name}/img_{i}.png", "{name}/mask_{i}.png"),
        ("{name}/{i}.png", "{name}/{i}_m.png"),
        ("{name}/photos/{i}.png", "{name}/binary_masks/{i}.png"),
        ("steel_seg/{name}/{i}.png", "steel_seg/{name}_GT/{i}.png"),
        ("{name}_{i}.png", "{name}_mask_{i}.png"),
    ],
)
def test_masks_are_confirmed_by_their_pixels(tmp_path, image_pattern, mask_pattern):
    paths = write_pixels(tmp_path, image_pattern, is_mask=False)
    write_pixels(tmp_path, mask_pattern, is_mask=True)
    assert_samples(read_directory(tmp_path), paths, NAMES)


@pytest.mark.parametrize("are_silhouettes", [False, True])
def test_classes_with_a_mask_word_are_kept_if_all_images_are_alike(tmp_path, are_silhouettes):
    paths = write_pixels(tmp_path, "{name}/{i}.png", are_silhouettes)
    paths += write_pixels(tmp_path, "{name}_mask/{i}.png", are_silhouettes)
    assert_samples(read_directory(tmp_path), paths, [path.split("/")[0] for path in paths], [None] * 72)


def test_ignored_splits_may_repeat_file_names(tmp_path):
    paths = write_images(tmp_path, "train/{name}/{i}.png") + write_images(tmp_path, "test/{name}/{i}.png")
    assert_samples(read_directory(tmp_path, ignore_split=True), paths, NAMES * 2, [None] * 72)


@pytest.mark.parametrize("name", ["{name}_{i}.png", "{i}.png"])
def test_sibling_split_directories_without_class_directories(tmp_path, name):
    paths = write_images(tmp_path, "test rig/pets_{split}/" + name)
    if name == "{i}.png":
        write_table(tmp_path / "a.csv", "file,label", NAMES)
    assert_samples(read_directory(tmp_path), paths, NAMES, SPLITS)


def test_only_the_test_split_has_a_directory(tmp_path):
    paths = write_images(tmp_path, "{split}{name}/{i}.png", ("", "test/"))
    with pytest.raises(InputError, match=r"\['\{class\}', 'test/\{class\}'\]': classes ant, bee, cow;"):
        read_directory(tmp_path)
    manifest = read_directory(tmp_path, class_directories=["{class}", "test/{class}"])
    assert_samples(manifest, paths, NAMES, [None] * 30 + SPLITS[30:])


@pytest.mark.parametrize("classes", [[*"abcdefghijk", "k9"], ["crack", "type2"], ["pit", "grade_1", "grade_2"]])
def test_digits_in_the_labels_of_file_names(tmp_path, classes):
    labels = {f"{label}_{i}.jpg": label for label in classes for i in range(4)}
    for path in labels:
        write_file(tmp_path / path)
    with pytest.raises(InputError, match="may be part of the label") as error:
        read_directory(tmp_path)
    pattern = str(error.value).split("label_pattern: ")[1].split("': ")[0]
    assert_samples(read_directory(tmp_path, label_pattern=pattern), labels, labels.values(), [None] * len(labels))


def test_finer_classes_in_file_names_are_noted(tmp_path):
    write_images(tmp_path, "{split}/{name}_{i}.jpg", ("day", "night"))
    assert any(note.endswith("file names (3): ant, bee, cow") for note in read_directory(tmp_path).notes)


def test_a_directory_of_missing_product_labels_can_be_a_class(tmp_path):
    paths = write_images(tmp_path, "{split}/{i}.png", ("ok", "no_label"))
    write_file(tmp_path / "dent/99.png")
    with pytest.raises(InputError, match="no_label/ may not be a class"):
        read_directory(tmp_path)
    manifest = read_directory(tmp_path, class_directories=["{class}"], exclude=["dent"])
    assert_samples(manifest, paths, ["ok"] * 30 + ["no_label"] * 6)


def test_a_stray_file_does_not_hide_the_advice_for_missing_labels(tmp_path):
    write_images(tmp_path, "{i}.jpg")
    write_file(tmp_path / "3.mat")
    with pytest.raises(InputError, match=r"(?s)label_pattern.*3\.mat is not read"):
        read_directory(tmp_path)


def test_undecodable_file_names_keep_their_classes_apart():
    assert normalise_text("猫".encode().decode("ascii", "surrogateescape")) == "猫"
    names = [name.encode("gbk").decode("utf-8", "surrogateescape") for name in ("狗", "马")]
    assert list(map(get_class_key, names)) == [r"\xb9\xb7", r"\xc2\xed"]


def test_two_files_of_one_stem(tmp_path):
    photo = np.random.default_rng(0).integers(256, size=(16, 16), dtype=np.uint8)
    paths = write_images(tmp_path, "{name}/{i}.jpg")
    for path in paths:
        Image.fromarray(photo).save(tmp_path / path)
        Image.fromarray(photo > 99).save((tmp_path / path).with_suffix(".png"))
    assert_samples(read_directory(tmp_path), paths, NAMES)
    for path in paths:
        Image.fromarray(photo).save((tmp_path / path).with_suffix(".png"))
    with pytest.raises(InputError, match=r"(?s)share a stem.*exclude: \['\*.png'\]"):
        read_directory(tmp_path)
    assert len(read_directory(tmp_path, include=["*"]).list_samples()) == 72


@pytest.mark.parametrize(
    ("pattern", "other", "options"),
    [
        ("color/{name}/{i}.png", "grey/{name}/{i}.png", {"class_directories": ["color/{class}"]}),
        ("Animals/{name}/{i}.png", "misc/{i}.png", {"class_directories": ["Animals/{class}"]}),
        ("{name}/{i}.png", "test/{i}.png", {"exclude": ["/test/"]}),
        ("photos/{name}_{i}.jpg", "outlines/{name}_{i}.png", {"exclude": ["/outlines/"]}),
    ],
)
def test_ambiguous_directories(tmp_path, pattern, other, options):
    paths = write_images(tmp_path, pattern)
    write_images(tmp_path, other)
    with pytest.raises(InputError) as error:
        read_directory(tmp_path)
    assert all(f"{key}: {value}" in str(error.value) for key, value in options.items())
    assert_samples(read_directory(tmp_path, **options), paths, NAMES)


def test_products_with_their_own_splits(tmp_path):
    paths = write_images(tmp_path, "bottle/{split}/{name}/{i}.png")
    write_images(tmp_path, "cable/{split}/{name}/{i}.png")
    patterns = ["bottle/test/{class}", "bottle/train/{class}"]
    with pytest.raises(InputError, match=r"bottle/test/\{class\}"):
        read_directory(tmp_path)
    assert_samples(read_directory(tmp_path, class_directories=patterns), paths, NAMES, SPLITS)


@pytest.mark.parametrize("pattern", ["train/{name}.{i}.jpg", "{name}_{i}.jpg", "{name} ({i}).jpg", "{i}-{name}.png"])
def test_labels_in_file_names(tmp_path, pattern):
    paths = write_images(tmp_path, pattern)
    write_images(tmp_path, "test1/{i}.jpg")
    assert_samples(read_directory(tmp_path), paths, NAMES)


def test_label_pattern(tmp_path):
    paths = write_images(tmp_path, "{split}/{label}_{i}.jpg")
    with pytest.raises(InputError, match="label_pattern"):
        read_directory(tmp_path)
    assert_samples(read_directory(tmp_path, label_pattern=r"(\d+)_\d+"), paths, splits=SPLITS)


@pytest.mark.parametrize("pattern", ["{split}_{i}.jpg", "{split}/{i}.jpg"])
@pytest.mark.parametrize("names", [("IMG", "DSC"), ("batch1", "batch2")])
def test_cameras_and_batches_are_not_classes(tmp_path, pattern, names):
    write_images(tmp_path, pattern, names)
    with pytest.raises(InputError, match="label_pattern"):
        read_directory(tmp_path)


LABEL_TABLES = {
    "plain": ("file,label\n", "{i}.png,{label}\n"),
    "no header": ("", "images/{i}.png,{label}\n"),
    "excel": ("\ufeffsep=;\r\nLabel;File Name;\r\n", "{label};{i}.PNG;\r\n;;\r\n"),
    "title": ("Labels of the 3 classes,,\n\nRow,Image,Class\n", '{i},"C:\\shots\\images\\{i}.png", {label} \n'),
    "ids": ("id\tcategory\n", "{i}\t{label}\n\n"),
    "spaces": ("", "{i}.png {label}\n"),
    "padded": ("file,label\n", "{i}.png,{label}\0\0\n"),
    "floats": ("file,label\n", "{i}.png,{label}.0\n"),
    "any header": ("picture|kind\n", "./images/{i}.png|{label}\n"),
}


@pytest.mark.parametrize(("head", "row"), LABEL_TABLES.values(), ids=LABEL_TABLES)
def test_table_of_labels(tmp_path, head, row):
    paths = write_images(tmp_path, "images/{i}.png")
    write_file(tmp_path / "labels.csv", head + "".join(row.format(i=i, label=label) for i, label in enumerate(LABELS)))
    assert_samples(read_directory(tmp_path), paths)
    assert resolve_data_path(tmp_path / "labels.csv", None) == (tmp_path, "labels.csv")


def test_workbook_and_json_lines(tmp_path):
    paths = write_images(tmp_path, "{i}.png")
    frame = pd.DataFrame({"file_name": paths, "label": map(int, LABELS)})
    frame.to_excel(tmp_path / "a.xlsx")
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    for name in ("a.xlsx", "a.jsonl"):
        assert_samples(read_directory(tmp_path, labels=name), paths)


@pytest.mark.parametrize("name", ["{:02}.png", "{}.png"])
@pytest.mark.parametrize("row", ["{id},{label}\n", "{row},{id},{label}\n", "{row},{file},{label}\n"])
def test_numbers_with_or_without_leading_zeros(tmp_path, name, row):
    lines = ["row,id,label\n" if "row" in row else "id,label\n"]
    for number, i in enumerate(np.random.default_rng(0).permutation(36), 1):
        write_file(tmp_path / name.format(i + 1))
        lines.append(row.format(row=number, id=i + 1, file=name.format(i + 1)[:-4], label=LABELS[i]))
    write_file(tmp_path / "labels.csv", "".join(lines))
    assert_samples(read_directory(tmp_path), [name.format(i + 1) for i in range(36)])


@pytest.mark.parametrize("content", [b"id,class\n1,nut\n2,bolt\n10,screw\n", b"site\nCaf\xe9\n"])
def test_unrelated_table(tmp_path, content):
    paths = write_images(tmp_path, "{label}/{i:03}.png")
    write_file(tmp_path / "classes.csv", content)
    assert_samples(read_directory(tmp_path), paths)


def test_first_rows_that_name_missing_images(tmp_path):
    write_images(tmp_path, "{i}.png")
    write_file(tmp_path / "a.csv", "id,label\n98,7\n99,7\n" + "".join(f"{i},{LABELS[i]}\n" for i in range(36)))
    with pytest.raises(InputError, match="line 2: '98' is not among the images"):
        read_directory(tmp_path)


@pytest.mark.parametrize("missing", ["#N/A", "n/a", "N/A", ""])
def test_missing_labels_and_spellings(tmp_path, missing):
    paths = write_images(tmp_path, "{i}.png")
    labels = ["Hex  nut.", "hex\xa0nut", "hex nut", ".", "a", "A", "1.0", "1", "\uff11\uff10"] * 4
    write_table(tmp_path / "a.csv", "file,label", [*labels[:35], missing])
    manifest = read_directory(tmp_path)
    assert_samples(manifest, paths[:35], labels[:35], [None] * 35)
    assert get_status(manifest, "35.png") == "given no label by any table"


@pytest.mark.parametrize("content", ["", "file,label\n", "file\n0.png\n1.png\n"])
def test_table_without_labelled_rows(tmp_path, content):
    write_images(tmp_path, "images/{i}.png")
    write_file(tmp_path / "labels.csv", content)
    with pytest.raises(InputError, match=r"labels\.csv has no row"):
        read_directory(tmp_path)


def test_table_for_each_split_with_the_same_file_names(tmp_path):
    paths = [f"{SPLITS[i]}/{i % 30}.png" for i in range(36)]
    for path in paths:
        write_file(tmp_path / path)
    write_table(tmp_path / "train.csv", "file,label", LABELS[:30])
    write_table(tmp_path / "test.csv", "file,label", LABELS[30:])
    assert_samples(read_directory(tmp_path), paths, splits=SPLITS)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (b"gone.png,1\n", r"line 38: 'gone.png' is not among"),
        (b"0.png,2\n", "0.png is labelled both"),
        (b"1.png,\xe9\n", "not UTF-8"),
        (b"0.png,1|2\n", "multi-label"),
        (b"0.png,1,5\n", "line 38 has more cells"),
    ],
)
def test_invalid_table(tmp_path, extra, message):
    write_images(tmp_path, "{i}.png")
    write_table(tmp_path / "a.csv", "file,label", LABELS)
    write_file(tmp_path / "a.csv", (tmp_path / "a.csv").read_bytes() + b"\n" + extra)
    with pytest.raises(InputError, match=message):
        read_directory(tmp_path)


def test_one_hot_columns(tmp_path):
    paths = write_images(tmp_path, "{i}.png")
    columns = np.tile(np.eye(3, dtype=int), 12)
    write_table(tmp_path / "a.csv", "file, ant, bee, cow", *columns)
    assert_samples(read_directory(tmp_path), paths, NAMES)
    for first_row in ([1, 1, 0], [0, 0, 0]):
        columns[:, 0] = first_row
        write_table(tmp_path / "a.csv", "file, ant, bee, cow", *columns)
        with pytest.raises(InputError, match="multi-label"):
            read_directory(tmp_path)


def test_idx_labels_pair_in_natural_order(tmp_path):
    paths = write_images(tmp_path, "images/img{i}.png")
    write_file(tmp_path / "train-labels-idx1-ubyte", bytes([0, 0, 8, 1, 0, 0, 0, 36, *map(int, LABELS)]))
    assert_samples(read_directory(tmp_path), paths)
    (tmp_path / "images/img7.png").unlink()
    with pytest.raises(InputError, match=r"35 images.*has 36"):
        read_directory(tmp_path)


@pytest.mark.parametrize(
    ("header", "columns", "message", "options"),
    [
        ("path,label,confidence", [CORRECTED, range(36)], "disagree on 1 .*: 1/0.png as '2'", {"labels": "a.csv"}),
        (
            "file,verdict,notes",
            [CORRECTED, ["see"] + [""] * 35],
            "'label_column: verdict'",
            {"label_column": "verdict"},
        ),
        ("file,operator", [OPERATORS], "could each hold the classes", {"label_column": "operator"}),
    ],
)
def test_table_overrules_directories_only_when_set(tmp_path, header, columns, message, options):
    paths = write_images(tmp_path, "{label}/{i}.png")
    write_table(tmp_path / "a.csv", header, *columns)
    with pytest.raises(InputError, match=message):
        read_directory(tmp_path)
    manifest = read_directory(tmp_path, **options)
    assert_samples(manifest, paths, columns[0])
    assert f"The labels are from a.csv (column {header.split(',')[1]})" in manifest.notes
    assert_samples(read_directory(tmp_path, label_column="none"), paths)


@pytest.mark.parametrize(
    "pattern",
    ["{label}/{i}.png", "{split}/{i}.png", "{split}/images/{i}.png", "kind {label}/{i}.png", "batch{label}/{i}.png"],
)
def test_table_that_the_directories_do_not_contradict(tmp_path, pattern):
    paths = write_images(tmp_path, pattern)
    write_table(tmp_path / "a.csv", "file,verdict", LABELS)
    assert_samples(read_directory(tmp_path), paths, splits=SPLITS if "split" in pattern else [None] * 36)


@pytest.mark.parametrize(
    ("pattern", "name", "header", "columns"),
    [
        ("{label}/{i}.png", "a.csv", "file,split", [SPLITS]),
        ("{label}/{i}.png", "a.csv", "file,is_test", [[split == "test" for split in SPLITS]]),
        ("{label}/{i}.png", "a.csv", "file,x,y,data set", [OPERATORS, CORRECTED[::-1], SPLITS]),
        ("{i}.png", "a.csv", "file,verdict,is_train", [LABELS, [int(split == "train") for split in SPLITS]]),
        ("{split}/{label}/{i}.png", "train_labels.csv", "file,label", [LABELS]),
        ("{split}/{label}/{i}.png", "a.csv", "file,noisy,clean", [CORRECTED, LABELS]),
        ("{split}/{label}/{i}.png", "older.csv", "file,label", [LABELS[:20]]),
    ],
)
def test_directories_and_table_combine(tmp_path, pattern, name, header, columns):
    paths = write_images(tmp_path, pattern)
    write_table(tmp_path / name, header, *columns)
    assert_samples(read_directory(tmp_path), paths, splits=SPLITS)


@pytest.mark.parametrize(("header", "values"), [("fold", [0, 1, 2] * 12), ("set", [*SPLITS[:35], "spare"])])
def test_unusable_split_column(tmp_path, header, values):
    paths = write_images(tmp_path, "{i}.png")
    write_table(tmp_path / "a.csv", f"file,label,{header}", LABELS, values)
    with pytest.raises(InputError, match="split_column: none"):
        read_directory(tmp_path)
    assert_samples(read_directory(tmp_path, split_column="none"), paths)


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [("Test.csv", "Width,ClassId,Path\n", "6,{label},{i}.png\n"), ("Test/notes.txt", "", "{i}.png\t{label}\t0\t63\n")],
)
def test_class_directories_and_a_table_of_test_images(tmp_path, name, head, row):
    paths = [f"Train/{NAMES[i]}/images/{i}.png" if i < 30 else f"Test/Images/{i}.png" for i in range(36)]
    for path in paths:
        write_file(tmp_path / path)
    write_file(tmp_path / "Train/ant/ant_boxes.txt", "".join(f"{i}.png\t0\t63\n" for i in range(0, 30, 3)))
    write_file(tmp_path / name, head + "".join(row.format(i=i, label=NAMES[i]) for i in range(30, 36)))
    assert_samples(read_directory(tmp_path), paths, NAMES, SPLITS)


@pytest.mark.parametrize("row", ["{path}\n", "{stem} {label} 1\n", "{path} {label}\n"])
@pytest.mark.parametrize("pattern", ["images/{name}/{i}x.jpg", "images/{name}_{i}.jpg"])
def test_split_lists(tmp_path, pattern, row):
    paths = write_images(tmp_path, pattern)
    write_images(tmp_path, "annotations/trimaps/{name}_{i}.png")
    lines = [row.format(path=path, stem=get_stem(path), label=LABELS[i]) for i, path in enumerate(paths)]
    write_file(tmp_path / "annotations/trainval.txt", "".join(lines[:30]))
    write_file(tmp_path / "annotations/test.txt", "".join(lines[30:]))
    write_file(tmp_path / pattern.format(name="ant", i=99))
    assert_samples(read_directory(tmp_path), paths, NAMES, SPLITS)


def test_split_by_image_number(tmp_path):
    paths = write_images(tmp_path, "images/{name}/a{i}.jpg")
    write_file(tmp_path / "images.txt", "".join(f"{i} {path[7:]}\n" for i, path in enumerate(paths)))
    write_file(tmp_path / "train_test_split.txt", "".join(f"{i} {int(i < 30)}\n" for i in range(36)))
    assert_samples(read_directory(tmp_path), paths, NAMES, SPLITS)


@pytest.mark.parametrize("names", [("images_part_1", "images_part_2"), ("train", "test")])
def test_container_directories_never_become_classes(tmp_path, names):
    paths = write_images(tmp_path, "{split}/{i}.png", names)
    write_table(tmp_path / "a.csv", "file,dx,operator", LABELS, OPERATORS)
    with pytest.raises(InputError, match=r"(?s)which column of a\.csv.*label_column: dx.*label_column: operator"):
        read_directory(tmp_path)
    splits = SPLITS if "train" in names else [None] * 36
    assert_samples(read_directory(tmp_path, label_column="dx"), paths, splits=splits)


@pytest.mark.parametrize("name", ["blurred.txt", "labels.json"])
def test_unused_list_stops(tmp_path, name):
    paths = write_images(tmp_path, "{name}/{i}.png")
    write_file(tmp_path / name, json.dumps(paths) if "json" in name else "\n".join(paths[:9]))
    with pytest.raises(InputError, match=rf"exclude: \['{name}'\]"):
        read_directory(tmp_path)
    assert_samples(read_directory(tmp_path, exclude=[name]), paths, NAMES)


def test_files_added_after_detection(tmp_path):
    paths = write_images(tmp_path, "{split}/{label}/{i}.png")
    settings, _ = detect_directory(tmp_path)
    for path in ("other/1/a.png", "train/1/masks/a.png", "train/unlabelled/a.png", "train/1/0_mask.png"):
        write_file(tmp_path / path)
    assert_samples(read_manifest(settings), paths, splits=SPLITS)
    write_table(tmp_path / "new.csv", "file,label", CORRECTED)
    with pytest.raises(InputError, match=r"new\.csv names images"):
        read_manifest(settings)


@pytest.mark.parametrize(
    ("name", "advice"), [("a.zip", "Extract"), ("a.tar.gz", "Extract"), ("test_batch.bin", "npz"), ("a.json", "CSV")]
)
def test_formats_that_need_conversion(tmp_path, name, advice):
    write_file(tmp_path / name, "content")
    with pytest.raises(InputError, match=f"{name}.*{advice}"):
        read_directory(tmp_path)


@pytest.mark.parametrize("group", ["subfolder", None, "Serial", 2, r"^(\d+)_"])
def test_groups(tmp_path, group):
    paths = [f"{label}/{i // 6}{label}/{i // 6}{label}_{i}.png" for i, label in enumerate(LABELS)]
    for path in paths:
        write_file(tmp_path / path)
    write_file(tmp_path / "parts.csv", "file,serial\n" + "".join(f"{path},{path.split('/')[1]}\n" for path in paths))
    manifest = read_directory(tmp_path, group=group)
    assert_samples(manifest, paths)
    assert get_group_sizes(manifest) == {2}


@pytest.mark.parametrize("added", ["1/loose.png", "new/one/a.png", "labels.csv"])
def test_additions_keep_the_groups(tmp_path, added):
    for i, label in enumerate(LABELS):
        write_file(tmp_path / f"{label}/part{i // 6}of{label}/{i}.png")
    write_table(tmp_path / added, "file,label", LABELS)
    assert get_group_sizes(read_directory(tmp_path)) - {1} == {2}


def test_views_of_a_part_are_one_group(tmp_path):
    for i in range(36):
        write_file(tmp_path / f"{'bad' if i < 8 else 'good'}/part{i // 4}/{('top', 'side')[i % 2]}/{i}.png")
    assert get_group_sizes(read_directory(tmp_path)) == {4}


def test_group_is_suggested(tmp_path):
    for i, name in enumerate(NAMES):
        write_file(tmp_path / f"names/{name}/part{i % 12}_shot{i}.png")
    assert r"[_-]?\d+" in read_directory(tmp_path / "names").notes[-1]
    write_images(tmp_path / "table", "{i}.png")
    write_table(tmp_path / "table/a.csv", "file,label,patient_id", LABELS, [*range(12)] * 3)
    assert "'group: patient_id'" in read_directory(tmp_path / "table").notes[-1]


@pytest.mark.parametrize(("name", "sample_count"), [("neu", 1800), ("magnetic-tiles", 708)])
def test_public_data_sets(require_dataset, name, sample_count):
    samples = read_directory(require_dataset(name)).list_samples()
    assert len(samples) == sample_count
    assert len({sample.label for sample in samples}) == 6
    assert all(sample.path.endswith(".jpg") for sample in samples)


def test_attribute_list_without_a_header_for_the_file_names(tmp_path):
    paths = write_images(tmp_path, "{i}.png")
    labels = ["1", "-1"] * 18
    write_file(tmp_path / "a.txt", "36\nRound Red\n" + "".join(f"{i}.png  1 {labels[i]}\n" for i in range(36)))
    with pytest.raises(InputError, match="multi-label"):
        read_directory(tmp_path)
    assert_samples(read_directory(tmp_path, label_column="Red"), paths, labels)


@pytest.mark.parametrize(("name", "row"), [("partition.txt", "{i}.png {label}\n"), ("train.txt", "other{i}\n")])
def test_unusable_split_file(tmp_path, name, row):
    write_images(tmp_path, "{name}/{i}.png")
    write_file(tmp_path / name, "".join(row.format(i=i, label=label) for i, label in enumerate(LABELS)))
    with pytest.raises(InputError, match=f"{name}.* a split"):
        read_directory(tmp_path)
