"""What a file's name says about it, and how to open it."""

import gzip
import io
import re
from pathlib import Path

from digitlab.data.images import MAX_BYTES, check_size
from digitlab.errors import DigitlabError

PICTURES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".gif", ".tif", ".tiff", ".pgm", ".pbm"}
OTHER_PICTURES = {".heic", ".heif", ".avif", ".svg"}  # named as unreadable, not passed over
ROLES = {
    "train": r"train\w*|trn|tra|tr",
    "test": r"test\w*|tst|tes|te|t10k",
    "validation": r"valid\w*|val",
}
LABEL_WORDS = {"label", "labels", "target", "targets", "y", "idx1", "gnd", "class", "classes"}
IMAGE_WORDS = {"image", "images", "x", "data", "idx3", "ubyte", "gz"}
BEST_COMPRESSION = 1032  # no gzip file unpacks to more times its size
IMPOSTORS = {
    rb"\s*<(?i:!doctype|html|\?xml|head)": "a web page, not data: download it again",
    rb"version https://git-lfs": "a Git LFS pointer, not data: fetch it with `git lfs pull`",
    rb"\x80[\x02-\x05]": "a pickle, which can run code: save the arrays with numpy.savez",
}


def words(name: str) -> list[str]:
    """mnist_train.csv, trainingDigits and Xtest each fall into their lower-case words."""
    spaced = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<![A-Za-z])([XxYy])(?=[Tt]r|[Tt]e|[Vv]al)", r"\1 ", name
    )
    return re.findall(r"[^\W_]+", spaced.lower())


def role_of(name: str) -> str:
    """The last word that tells decides, as in test_run_train.csv."""
    found = (
        role for word in words(name)[::-1] for role, x in ROLES.items() if re.fullmatch(x, word)
    )
    return next(found, "")


def names_labels(name: str) -> bool:
    return any(re.fullmatch(r"(train|test)labels?", x) or x in LABEL_WORDS for x in words(name))


def family(path: Path) -> list[str]:
    """The words that a file of images shares with the file of its labels."""
    return [word for word in words(path.name) if word not in LABEL_WORDS | IMAGE_WORDS]


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURES


def contents(folder: Path) -> list[Path]:
    """In the order that people count, without what systems and authors leave lying around."""
    stray = re.compile(
        r"[.~]|__|(thumbs\.db|desktop\.ini|icon\r)$|readme|licen[sc]e", re.IGNORECASE
    )
    return sorted(
        (path for path in folder.iterdir() if not stray.match(path.name)),
        key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(12), path.name),
    )


def open_bytes(path: Path) -> gzip.GzipFile | io.BufferedReader:
    """Browsers unpack downloads and keep the name, so the content says if it is gzipped."""
    with path.open("rb") as file:
        return gzip.open(path) if file.read(2) == b"\x1f\x8b" else path.open("rb")


def first_bytes(path: Path) -> bytes:
    """The start of a file's content. What is plainly no data is refused."""
    with open_bytes(path) as file:
        head = file.read(1024)
    if not head:
        raise DigitlabError(f"{path} is empty")
    for pattern, what in IMPOSTORS.items():
        if re.match(pattern, head):
            raise DigitlabError(f"{path} is {what}")
    return head


def check_unpacked_size(path: Path) -> None:
    """Unpacking alone is much quicker than parsing, so a refusal comes early."""
    check_size(path, unpacked=(size := path.stat().st_size))
    with open_bytes(path) as file:
        if isinstance(file, gzip.GzipFile) and size * BEST_COMPRESSION > MAX_BYTES:
            while file.read(1 << 20):
                check_size(path, unpacked=file.tell())
