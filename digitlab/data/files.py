"""List folders, and open compressed files and archives within the size limit."""

import bz2
import lzma
import re
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from isal import igzip, isal_zlib

from digitlab.data.images import check_size
from digitlab.errors import DigitlabError, first_line

COMPRESSED: dict[bytes, Any] = {b"\x1f\x8b": igzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
CLUTTER = re.compile(
    r"(?i)\..*|~\$.*|__(macosx|pycache__)|thumbs\.db|desktop\.ini|icon\r"
    r"|readme.*\.(md|txt)|(readme|licen[sc]e)(\.(md|txt|rst))?"
)
DAMAGE = OSError, EOFError, ValueError, RuntimeError, TypeError, IndexError, tarfile.TarError
DAMAGE += zlib.error, isal_zlib.error, lzma.LZMAError, zipfile.BadZipFile  # type: ignore[assignment]
UNPACKED = "digitlab-unpacked-"


def suffix(path: Path) -> str:
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())).suffix


def walk(folder: Path) -> Iterator[Path]:
    """Every file below a folder, in the order that people count, without the systems' clutter."""
    for path in sorted(folder.iterdir(), key=lambda x: in_counting_order(x.name)):
        if not path.is_dir():
            if not CLUTTER.fullmatch(path.name):
                yield path
        elif not re.match(r"\.|__MACOSX|__pycache__", path.name) and not _loops(path):
            yield from walk(path)


def in_counting_order(name: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(12), name)


def open_bytes(path: Path) -> IO[bytes]:
    """Open a file's content. Browsers unpack downloads and keep the name, so names don't count."""
    with path.open("rb") as file:
        head = file.read(5)
    packer = next((x for start, x in COMPRESSED.items() if head.startswith(start)), None)
    return packer.open(path) if packer else path.open("rb")


def check_unpacked_size(path: Path) -> None:
    """Refuse a large file before it fills the memory."""
    check_size(path, unpacked=path.stat().st_size)
    with open_bytes(path) as file:
        while not hasattr(file, "raw") and file.read(1 << 20):
            check_size(path, unpacked=file.tell())


@contextmanager
def name_damage(path: Path) -> Iterator[None]:
    """Turn a library's complaint about a file into a message that names the file."""
    try:
        yield
    except (DigitlabError, PermissionError):
        raise
    except DAMAGE as error:
        raise DigitlabError(f"{path} is cut short or damaged: {first_line(error)}") from None


def is_archive(path: Path) -> bool:
    return suffix(path) in (".zip", ".tar", ".tgz") and path.is_file()


@contextmanager
def unpacked(path: Path, only: str | None = None) -> Iterator[Path]:
    """Unpack an archive, or `only` one member, into a temporary folder of the archive's name."""
    if UNPACKED in str(path):
        raise DigitlabError(f"{path} is an archive in an archive: unpack the outer one first")
    with tempfile.TemporaryDirectory(prefix=UNPACKED) as root:
        (folder := Path(root, path.name)).mkdir()
        with name_damage(path), open_bytes(path) as file:
            (_unzip if file.read(2) == b"PK" else _untar)(path, folder, only)
        try:
            yield folder
        except DigitlabError as error:
            raise DigitlabError(str(error).replace(str(folder), str(path))) from None


def _unzip(path: Path, folder: Path, only: str | None) -> None:
    with zipfile.ZipFile(path) as archive:
        members = [x for x in archive.infolist() if only in (None, x.filename)]
        check_size(path, len(members), sum(x.file_size for x in members))
        if any(x.flag_bits & 1 or x.compress_type == 9 for x in members):
            raise DigitlabError(f"{path} has a password, or uses Deflate64: unpack it first")
        archive.extractall(folder, members)  # which drops ".." and leading slashes


def _untar(path: Path, folder: Path, only: str | None) -> None:
    with tarfile.open(path) as archive:
        size = 0
        for count, member in enumerate(archive):
            check_size(path, count, size := size + member.size)
            if only in (None, Path(member.name).as_posix()):
                try:
                    archive.extract(member, folder, set_attrs=False, filter="data")
                except tarfile.FilterError:
                    raise DigitlabError(f"{path}: {member.name} leads out of the archive") from None


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(x) for x in folder.absolute().parents)
