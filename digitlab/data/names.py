"""What the name of a file, a folder or an array says about it."""

import re
from pathlib import Path

ROLES = {
    "train": r"train\w*|trn|tra|tr",
    "test": r"test\w*|tst|tes|te|t10k|t",
    "validation": r"valid\w*|val\d*",
}
LABEL_WORDS = {"label", "labels", "target", "targets", "y", "idx1", "gnd", "class", "classes"}
COMMON_WORDS = LABEL_WORDS | {"image", "images", "x", "data", "idx3", "ubyte", "gz"}
FORM_WORD = r"imgs?|lbls?|features?|pixels?|idx2|int|csv|tsv|txt|np[yz]|mat|h5|xz|bz2|zip"
LABEL_HEADINGS = LABEL_WORDS | {"digit", "category", "character"}
INDEX_HEADING = re.compile(r"|unnamed: [\d.]+|(image|row|sample)?[ _]?(id|index|idx)|file(name)?")
# Names that number the pieces of a collection, not its classes.
GROUP = re.compile(
    r"(?i)(set|batch|part|fold|shard|chunk|sheet|session|writer|user|person|subject|page|hsf"
    r"|images?|imgs?|pictures|data(set)?)[\W_]*\d*"
)


def words(name: str) -> list[str]:
    """Split mnist_train.csv, trainingDigits, testlabels or Xtest into lower-case words."""
    spaced = re.sub(
        r"(?<=[a-z])(?=[A-Z])|(?<![A-Za-z])([XxYy])(?=[Tt]r|[Tt]e|[Vv]al)"
        r"|(train(?:ing)?|test|validation)(?=label|image|data|[xy]\b)",
        r"\1\2 ",
        name,
    )
    return re.findall(r"[^\W_]+", spaced.lower())


def in_counting_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def role_of(name: str) -> str:
    """The part that a name stands for, if any. The last word that tells decides."""
    telling = (word for word in words(name)[::-1] if word != "t" or re.search(r"\.t\b", name))
    return next((role for x in telling for role in ROLES if re.fullmatch(ROLES[role], x)), "")


def role_in(folder: Path, path: Path) -> str:
    """The role in a path's name, or else in the nearest of its folders below `folder`."""
    return role_of(str(path.relative_to(folder)))


def names_labels(name: str) -> bool:
    return not (LABEL_WORDS | {"lbl", "lbls"}).isdisjoint(words(name))


def family(name: str) -> list[str]:
    """The words that a file of images shares with the file of its labels."""
    found = words(re.sub(r"\d+k? ?x ?\d+", "", name))
    own = (x for x in found if x not in COMMON_WORDS and not re.fullmatch(FORM_WORD, x))
    return [role if (role := role_of(word)) and word.isalpha() else word for word in own]


def dataset_name(path: Path) -> str:
    """Name a dataset after its place: mnist_train.csv gives mnist, and train.csv its folder."""
    for candidate in path, *path.parents:
        if (candidate / "mlruns").is_dir():  # a workspace may be renamed, and its studies stay
            break
        stem = candidate.name if candidate.is_dir() else candidate.name.split(".")[0]
        name = "-".join(x for x in words(stem) if not role_of(x) and x not in COMMON_WORDS)
        if name not in ("", "csv", "raw", "dataset", "set"):
            return "my-digits" if name == "digits" else name  # not the bundled 8x8 set
    return "data"
