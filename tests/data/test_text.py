import gzip

import numpy as np
import pandas as pd
import pytest

from digitlab import DigitlabError, load_data
from digitlab.data.images import Options
from digitlab.data.loading import read_parts


@pytest.fixture
def table(sample):
    frame = pd.DataFrame(sample[0].reshape(60, -1)).add_prefix("pixel")
    return pd.concat([pd.DataFrame({"label": sample[1]}), frame], axis=1)


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "f.csv").write_bytes(
            content.encode() if isinstance(content, str) else content
        )
        return path

    return save


def plain(table, **options):
    return table.to_csv(**{"index": False, "header": False, "lineterminator": "\n", **options})


def label_last(table):
    return table[[*table.columns[1:], "label"]]


def one_hot(table):
    return pd.get_dummies(table.label, dtype=int)


FORMS = {
    "bare": plain,
    "kaggle": lambda t: plain(t, header=True),
    "label last": lambda t: plain(label_last(t)),
    "label in the middle": lambda t: plain(
        t[[*t.columns[1:9], "label", *t.columns[9:]]], header=True
    ),
    "columns sorted as text": lambda t: plain(t.sort_index(axis=1), header=True),
    "notes": lambda t: plain(t.assign(writer=3, note="checked"), header=True),
    "notes on a few rows": lambda t: plain(t.assign(note=["", "blurred", ""] * 20), header=True),
    "upper case": lambda t: plain(t, header=True).upper(),
    "unknown headings": lambda t: plain(t, header=True).replace("label", "Zahl"),
    "numeric header": lambda t: plain(t.set_axis(range(785), axis=1), header=True),
    "pandas index": lambda t: plain(label_last(t), header=True, index=True),
    "index and no header": lambda t: plain(t, index=True),
    "shuffled index": lambda t: plain(t.set_axis(np.arange(60) * 7 % 61), index=True),
    "file names": lambda t: plain(t.rename("{}.png".format), index=True),
    "R": lambda t: plain(t, header=True, index=True, index_label=False, sep=" ", quoting=2),
    "semicolons and decimal commas": lambda t: plain(t.astype(float), sep=";", decimal=","),
    "tabs": lambda t: plain(t, sep="\t", header=True),
    "aligned": lambda t: t.to_string(index=False, header=False),
    "comma and space": lambda t: plain(t).replace(",", ", "),
    "all quoted": lambda t: plain(t, quoting=1, header=True),
    "savetxt": lambda t: plain(t.astype(float), float_format="%.18e", sep=" "),
    "excel": lambda t: "\ufeffsep=,\r\n" + plain(t, header=True).replace("\n", ",\r\n") + ",,,\r\n",
    "title": lambda t: "My digits" + "," * 784 + "\n\n" + plain(t, header=True),
    "blank lines": lambda t: plain(t, lineterminator="\r\r\n"),
    "joined files": lambda t: plain(t[:30], header=True) + plain(t[30:], header=True),
    "one-hot last": lambda t: plain(pd.concat([t.iloc[:, 1:], one_hot(t)], axis=1)),
    "one-hot first": lambda t: plain(pd.concat([one_hot(t), t.iloc[:, 1:]], axis=1)),
    "gzip": lambda t: gzip.compress(plain(t).encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_dataset(form, table, saved, reads_as_sample):
    assert reads_as_sample(saved(FORMS[form](table)))


def test_labels_can_be_names(table, saved):
    names = np.array(["zero", "一", "a, b", "+", "A", "a", "6", "7", "8", "9"])
    path = saved(plain(table.assign(label=names[table.label])))
    assert read_parts(path, Options())[""].labels.tolist() == names[table.label].tolist()


@pytest.mark.parametrize("rows", [1, 19])
@pytest.mark.parametrize("header", [False, True])
def test_unlabelled_rows_are_all_images(rows, header, table, saved):
    path = saved(plain(table.iloc[:rows, 1:].set_axis(range(784), axis=1), header=header))
    images = read_parts(path, Options())[""]
    assert (len(images.pixels), images.labels) == (rows, None)
    with pytest.raises(DigitlabError, match="labels are missing"):
        load_data(path)


@pytest.mark.parametrize("blank", ["", "?"])
def test_a_blank_column_of_labels_means_none(blank, table, saved):
    path = saved(plain(label_last(table).assign(label=blank), header=True))
    images = read_parts(path, Options())[""]
    assert (len(images.pixels), images.labels) == (60, None)


def test_an_index_is_never_taken_for_labels(table, saved):
    assert (
        read_parts(saved(plain(table.iloc[:, 1:], index=True, header=True)), Options())[""].labels
        is None
    )
    with pytest.raises(DigitlabError, match="labels or an index"):
        load_data(saved(plain(table.iloc[:, 1:], index=True)))


def test_doubt_names_the_option_that_settles_it(table, saved):
    both = table.assign(pixel783=table.label[::-1].to_numpy())
    with pytest.raises(DigitlabError, match="--label-column"):
        load_data(path := saved(plain(both)))
    first, last = (read_parts(path, Options(end))[""].labels for end in ("first", "last"))
    assert first.tolist() == last[::-1].tolist() == table.label.tolist()

    with pytest.raises(DigitlabError, match="--image-shape"):
        load_data(path := saved(plain(table.iloc[:, :-28])))
    assert load_data(path, image_shape=(27, 28)).image_shape == (27, 28)


def with_cell(table, row, column, cell):
    table = table.astype(object)
    table.iloc[row, column] = cell
    return plain(table, header=True)


BROKEN = {
    "is empty": lambda t: "",
    "no rows of pixels": lambda t: plain(t[:0], header=True),
    "a web page": lambda t: "<!DOCTYPE html><html>Not found",
    "in one cell": lambda t: "label,pixels\n" + plain(t, sep=" ").replace(" ", ",", 1),
    "a pickle": lambda t: b"\x80\x04\x95",
    "cut short": lambda t: gzip.compress(plain(t).encode())[:-99],
    "line 60: 780 values": lambda t: plain(t)[:-11],
    "line 61: 785 values": lambda t: plain(t.assign(writer=3), header=True)[:-5] + ",3",
    "line 3: 786 values": lambda t: with_cell(t, 1, 300, "1#2").replace("#", ","),
    "line 7: a pixel is NaN": lambda t: with_cell(t, 5, 300, "NaN"),
    "line 7: column 301 holds ''": lambda t: with_cell(t, 5, 300, ""),
    "line 8: column 2 holds 'x'": lambda t: with_cell(t, 6, 1, "x"),
    "line 2: the label '-1'": lambda t: with_cell(t, 0, 0, -1),
    "line 4: the label ''": lambda t: with_cell(t, 2, 0, ""),
    "line 6: the label '#DIV/0!'": lambda t: with_cell(t, 4, 0, "#DIV/0!"),
    "line 5: the label '2.5'": lambda t: with_cell(t, 3, 0, 2.5),
}


@pytest.mark.parametrize("cause", BROKEN)
def test_a_broken_file_is_named_with_its_cause(cause, table, saved):
    with pytest.raises(DigitlabError, match=f"f.csv.*{cause}"):
        load_data(saved(BROKEN[cause](table)))


def test_what_unpacks_past_the_limit_is_refused(saved, monkeypatch):
    monkeypatch.setattr("digitlab.data.images.MAX_BYTES", 10**7)
    with pytest.raises(DigitlabError, match="too large"):
        load_data(saved(gzip.compress(b"0," * 10**6) * 6))


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        (["1", "\u0661", "2"], ("1", "2", "\u0661")),
        (["\u0660", "\u0661", "\u0662"], (0, 1, 2)),
        ([",", ".", "null"], (",", ".", "null")),
        (["\u00e9", "e\u0301", "x"], ("x", "\u00e9")),
        (["3", "3.0", "x"], ("3", "x")),
        (["0", "00", "1_0"], ("0", "00", "1_0")),
    ],
)
def test_labels_are_merged_only_if_they_are_the_same(names, classes, table, saved):
    table = table.assign(label=np.array(names)[table.label % 3])
    assert load_data(saved(plain(table, sep="\t", header=True))).classes == classes


@pytest.mark.parametrize("mark", ["#VALUE!", "#WERT!", "#N/A", "null", "?"])
def test_a_mark_of_a_missing_label_is_no_class_however_common(mark, table, saved):
    labels = np.where(table.label == 1, mark, table.label.astype(str))
    with pytest.raises(DigitlabError, match=r"line 4: the label .* is no class"):
        load_data(saved(plain(table.assign(label=labels))))


def test_a_row_of_totals_is_no_class(table, saved):
    named = table.assign(label=np.array(list("ab"))[table.label % 2])
    totals = ",".join(["Total", *map(str, table.iloc[:, 1:].sum())])
    with pytest.raises(DigitlabError, match="line 61: the label 'Total'"):
        load_data(saved(plain(named) + totals))


@pytest.mark.parametrize("header", [False, True])
@pytest.mark.parametrize("place", [0, 1, 785])
def test_a_column_may_name_the_split(place, header, table, sample, saved):
    table.insert(place, "Usage", roles := np.array(["Training", "val", "PublicTest"] * 20))
    parts = [tuple(x[rows] for x in sample) for rows in (roles != roles[2], roles == roles[2])]
    assert load_data(saved(plain(table, header=header))).fingerprint == load_data(parts).fingerprint
