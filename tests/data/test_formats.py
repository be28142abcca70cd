import bz2
import gzip
import io
import json
import pickle
import tarfile
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from pyarrow import parquet
from sklearn.datasets import dump_svmlight_file

from digitlab import DigitlabError, load_data
from digitlab.data.images import DataWarning


def frame(x, y):
    return pd.DataFrame(x.reshape(len(x), -1)).add_prefix("pixel").assign(label=y)


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def hugging_face(path, x, y):
    about = {"info": {"features": {"label": {"names": list("9876543210")}}}}
    table = pa.table({"image": [{"bytes": png(each), "path": None} for each in x], "label": 9 - y})
    parquet.write_table(table.replace_schema_metadata({"huggingface": json.dumps(about)}), path)


def workbook(path, x, y):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["scanned in May"]}).to_excel(book, sheet_name="Notes")
        frame(x, y).to_excel(book, sheet_name="Digits", startrow=2, startcol=1, index=False)


def arff(path, x, y, sparse=False):
    lines = ["% digits", "@RELATION digits", *(f"@attribute 'pixel {i}' real" for i in range(784))]
    lines += ["@ATTRIBUTE class {0,1,2,3,4,5,6,7,8,9}", "", "@DATA", "% rows"]
    for row in np.c_[x.reshape(len(x), -1), y]:
        pairs = ", ".join(f"{i} {row[i]}" for i in np.flatnonzero(row))
        lines.append(f"{{{pairs}}}" if sparse else f"{','.join(map(str, row[:-1]))}, '{row[-1]}'")
    path.write_text("\n".join(lines))


def libsvm(path, x, y):
    with bz2.open(path, "wb") as file:
        dump_svmlight_file(x.reshape(len(x), -1) * 1.0, y, file, zero_based=False)


def packed_npy(path, x, y):
    with gzip.open(path, "wb") as file:
        np.save(file, np.asfortranarray(np.c_[y, x.reshape(len(x), -1)]))


def zipped(path, x, y):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("set/train.csv", frame(x, y).to_csv())
        archive.writestr("__MACOSX/set/._train.csv", "\0")


def apart(labels):
    def write(path, x, y):
        frame(x, y).drop(columns="label").rename_axis("id").to_csv(path)
        path.with_name(path.name.replace("images", "labels")).write_text(labels(pd.Series(y)))

    return write


WRITERS = {
    "columns.parquet": lambda path, x, y: frame(x, y).set_axis(np.arange(60) ** 2).to_parquet(path),
    "hub.parquet": hugging_face,
    "lists.parquet": lambda path, x, y: parquet.write_table(
        pa.table({"image": x.tolist(), "label": y}), path
    ),
    "f.xlsx": workbook,
    "dense.arff": arff,
    "sparse.arff": lambda path, x, y: arff(path, x, y, sparse=True),
    "mnist.bz2": libsvm,
    "zero.svm": lambda path, x, y: dump_svmlight_file(
        x.reshape(60, -1) * 1.0, y, str(path), comment="counted from zero"
    ),
    "f.zip": zipped,
    "f.npy.gz": packed_npy,
    "bare_images.csv": apart(lambda y: y.to_csv(index=False, header=False)),
    "pandas_images.csv": apart(lambda y: y.to_csv(index=False)),
    "indexed_images.csv": apart(lambda y: y.to_csv()),
    "shuffled_images.csv": apart(lambda y: y[::-1].rename("label").to_csv(index_label="id")),
    "row_images.csv": apart(lambda y: " ".join(map(str, y))),
    "hot_images.csv": apart(
        lambda y: pd.get_dummies(y, dtype=int).to_csv(index=False, header=False)
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format_gives_the_same_dataset(name, sample, tmp_path, reads_as_sample):
    WRITERS[name](tmp_path / name, *sample)
    assert reads_as_sample(tmp_path / name)
    assert reads_as_sample(tmp_path)


@pytest.mark.parametrize(("encoding", "newline"), [("utf-16", "\r\n"), ("utf-8-sig", "\r")])
@pytest.mark.parametrize("name", ["dense.arff", "zero.svm"])
def test_any_editor_may_save_text(name, encoding, newline, sample, tmp_path, reads_as_sample):
    WRITERS[name](path := tmp_path / name, *sample)
    path.write_text(path.read_text(), encoding, newline=newline)
    assert reads_as_sample(path)


def test_an_array_may_name_the_split(sample, tmp_path):
    x, y = sample
    np.savez(tmp_path / "f.npz", x=x, y=y, split=["train"] * 40 + ["test"] * 20)
    expected = load_data((x[:40], y[:40]), (x[40:], y[40:]))
    assert load_data(tmp_path / "f.npz").fingerprint == expected.fingerprint


def test_shards_are_joined(sample, tmp_path):
    x, y = sample
    for name, rows in ("train-00000-of-00002", slice(30)), ("train-00001-of-00002", slice(30, 60)):
        hugging_face(tmp_path / f"{name}.parquet", x[rows], y[rows])
    hugging_face(tmp_path / "test-00000-of-00001.parquet", x, y)
    assert load_data(tmp_path).fingerprint == load_data((sample, sample)).fingerprint


def test_ucis_bitmaps_in_one_file(sample, tmp_path):
    bits, lines = sample[0] // 128, ["Source: UCI", "entwidth = 28", "ntot = 60"]
    for image, label in zip(bits, sample[1], strict=True):
        lines += [*("".join(map(str, row)) for row in image), f" {label}"]
    (path := tmp_path / "orig.txt").write_text("\n".join(lines))
    assert load_data(path).fingerprint == load_data((bits, sample[1])).fingerprint
    path.write_text("\n".join(lines[:-3]))
    with pytest.raises(DigitlabError, match="cut short"):
        load_data(path)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("utf-16", ["é", "二"]),
        ("cp1252", ["zéro", "fünf"]),
        ("cp1252", ["÷", "Größe"]),
        ("gbk", ["零", "一"]),
        ("utf-8", ["÷", "é"]),
        ("utf-8", ["ноль", "\u0966"]),
        ("utf-8-sig", ["√", "±"]),
    ],
)
def test_text_as_excel_saves_it(encoding, names, sample, tmp_path):
    table = frame(sample[0], np.array(names)[sample[1] % 2])
    table.to_csv(path := tmp_path / "f.csv", sep=";", encoding=encoding, index=False)
    assert load_data(path).classes == tuple(sorted(names))


def test_an_archive_stays_in_its_folder_and_within_the_limit(sample, tmp_path, monkeypatch):
    (tmp_path / "temp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "temp"))
    frame(*sample).to_csv(table := tmp_path / "f.csv")
    with tarfile.open(tmp_path / "f.tar.gz", "w:gz") as archive:
        archive.add(table, "../../out.csv")
    with pytest.raises(DigitlabError, match="leads out of the archive"):
        load_data(tmp_path / "f.tar.gz")
    with zipfile.ZipFile(tmp_path / "f.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("../../out.csv", table.read_text())
        archive.writestr("notes.doc", "text")
    with pytest.warns(DataWarning, match=r"left out.*notes\.doc"):
        assert len(load_data(tmp_path / "f.zip").train) == 52
    monkeypatch.setattr("digitlab.data.images.MAX_BYTES", 50_000)
    with pytest.raises(DigitlabError, match="too large"):
        load_data(tmp_path / "f.zip")
    assert not list((tmp_path / "temp").iterdir())


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.pkl", pickle.dumps(np.ones(3), 0), "a pickle.*numpy.savez"),
        ("f.pkl.bz2", bz2.compress(pickle.dumps([1])), "a pickle"),
        ("f.rar", b"Rar!\x1a\x07\0", "RAR.*unpack it"),
        ("f.pdf", b"%PDF-1.7", "a PDF.*PNG"),
        ("f.json", b'[\n  {"label": 1}]', "JSON"),
        ("f.bin", bytes(range(256)), "no format that we read"),
        ("f.zip", b"PK\x03\x04 and no more", "damaged"),
        ("f.parquet", b"PAR1 and no more", "damaged"),
        ("f.csv", b"suite,sample,code,value,label\n" + b"1,2,3,4,5\n" * 9, "holds no images"),
    ],
)
def test_what_we_dont_read_is_named_for_what_it_is(name, content, message, tmp_path):
    (tmp_path / name).write_bytes(content)
    for path in tmp_path / name, tmp_path:
        with pytest.raises(DigitlabError, match=f"{name}.*{message}|only {name}"):
            load_data(path)
