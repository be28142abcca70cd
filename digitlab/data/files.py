"""List folders, and open compressed files and archives within the size limit."""

import bz2
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip

from digitlab.data.images import Options, check_size
from digitlab.data.names import in_counting_order
from digitlab.errors import DigitlabError, unreadable

COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": igzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
HIDDEN = re.compile(
    r"\..*|~\$.*|__MACOSX|__pycache__|@eaDir|likely_wrong_labels\.csv|(?i:thumbs\.db|desktop\.ini|icon\r)"
)
NOTICE = re.compile(r"(?i)readme.*\.(md|txt)|(readme|licen[sc]e)(\.(md|txt|rst))?")
MANIFEST = ".digitlab-export"  # marks a folder of our own reports
UNPACKED = "digitlab-unpacked-"


def unpacked_name(path: Path) -> str:
    return re.sub(r"(?i)\.(gz|bz2|xz)$", "", str(path))


def suffix(path: Path) -> str:
    return Path(unpacked_name(path)).suffix.lower()


def is_clutter(path: Path) -> bool:
    is_ours = not path.suffix and (path / MANIFEST).exists()
    is_notice = NOTICE.fullmatch(path.name) and path.is_file()
    return bool(HIDDEN.fullmatch(path.name) or is_notice or is_ours)


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in the order that people count, without the systems' clutter."""
    for path in sorted(folder.iterdir(), key=lambda x: in_counting_order(x.name)):
        loops = path.is_symlink() and path.resolve() in map(Path.resolve, path.absolute().parents)
        if not (is_clutter(path) or loops):
            yield from walk(path) if path.is_dir() else [path]


@contextmanager
def opened(path: Path) -> Iterator[IO[bytes]]:
    """Open a file's content, packed or not. A library's complaint about it names the file."""
    with path.open("rb") as file:
        head = file.peek(5)  # browsers unpack downloads and keep the name, so names don't count
        packer = next((x for start, x in COMPRESSED.items() if head.startswith(start)), None)
        try:
            yield packer.open(file) if packer else file
        except DigitlabError:
            raise
        except MemoryError:
            raise DigitlabError(f"{path} is too large for the memory") from None
        except Exception as error:  # each library has errors of its own
            raise unreadable(path, error) from error


def first_bytes(path: Path) -> bytes:
    with opened(path) as file:
        return file.read(4096)


def check_unpacked_size(path: Path) -> None:
    """Refuse a large file before it fills the memory."""
    with opened(path) as file:
        while file.read(1 << 20):
            check_size(path, unpacked=max(file.tell(), path.stat().st_size))


def is_archive(path: Path) -> bool:
    return suffix(path) in (".zip", ".tar", ".tgz") and path.is_file()


@contextmanager
def unpacked(path: Path, options: Options, only: str | None = None) -> Iterator[Path]:
    """Unpack an archive, or `only` one member, into a temporary folder of the archive's name."""
    if UNPACKED in str(path):
        raise DigitlabError(f"{path} is an archive in an archive: unpack the outer one first")
    with tempfile.TemporaryDirectory(prefix=UNPACKED) as root:
        (folder := Path(root, path.name)).mkdir()
        with opened(path) as file:
            if file.read(2) == b"PK":
                _unzip(path, folder, only, options)
            else:
                _untar(path, folder, only)
        try:
            yield folder
        except DigitlabError as error:
            raise DigitlabError(str(error).replace(str(folder), str(path))) from None


def _unzip(path: Path, folder: Path, only: str | None, options: Options) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        for member, name in zip(members, _true_names(path, members, options), strict=True):
            member.filename = name.replace("\\", "/")
        members = [x for x in members if only in (None, x.filename)]
        check_size(path, len(members), sum(x.file_size for x in members))
        if any(x.flag_bits & 1 or x.compress_type == 9 for x in members):
            raise DigitlabError(f"{path} has a password, or uses Deflate64: unpack it first")
        archive.extractall(folder, members)  # which drops ".." and leading slashes


def _true_names(path: Path, members: list[zipfile.ZipInfo], options: Options) -> list[str]:
    """Many programs write UTF-8 without saying so."""
    try:
        return [
            x.filename
            if x.flag_bits & 0x800
            else x.filename.encode("cp437").decode(options.zip_encoding)
            for x in members
        ]
    except UnicodeError:
        options.remarks.append(
            f"{path.name} does not state the encoding of its names, and is read as cp437. "
            "If the classes are garbled, unpack it first."
        )
        return [x.filename for x in members]


def _untar(path: Path, folder: Path, only: str | None) -> None:
    """As plain files, so that no link is made: a link becomes a copy of the member it names."""
    with tarfile.open(path) as archive:
        size = 0
        for count, member in enumerate(archive):
            check_size(path, count, size := size + member.size)
            target = (folder / member.name.lstrip("/")).resolve()
            try:
                content = archive.extractfile(member)
                target.relative_to(folder.resolve())
            except (KeyError, ValueError):
                raise DigitlabError(f"{path}: {member.name} leads out of the archive") from None
            if content and only in (None, Path(member.name).as_posix()):
                target.parent.mkdir(parents=True, exist_ok=True)
                with target.open("wb") as copy:
                    shutil.copyfileobj(content, copy)
                size += target.stat().st_size - member.size  # a link states no size
