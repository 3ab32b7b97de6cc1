"""Checkpoints at URLs, downloaded once into the cache."""

import hashlib
import logging
import os
import re
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from torch import Tensor
from tqdm import tqdm

from detectors.config.zoo import SCHEME
from detectors.weights.checkpoints import MOST_BYTES, TOO_LARGE, read_checkpoint
from samesight import SamesightError
from samesight.plugin import cache, explained, located
from samesight.plugin.system import MEGABYTE

ZOO_URL = "https://dl.fbaipublicfiles.com/detectron2/"
MIRROR_VARIABLE = "SAMESIGHT_ZOO_URL"

_log = logging.getLogger("samesight")
_SILENCE_SECONDS = 60
# A file of the zoo has the start of its MD5 in its name.
_CHECKSUM = re.compile(rf"{SCHEME}.*/model_\w+_([0-9a-f]{{6}})\.pkl")
_BY_HAND = "download it yourself and give its path as the weights."


def is_url(text: str) -> bool:
    return text.lower().startswith((SCHEME, "http://", "https://"))


def read_url(url: str) -> dict[str, Tensor]:
    """Only a file that was read to its end is kept, so an error page or half a file is never met again."""
    if url.startswith(ZOO_URL):
        url = SCHEME + url.removeprefix(ZOO_URL)
    folder = cache.cache_root() / "checkpoints" / hashlib.sha256(os.fsencode(url)).hexdigest()[:32]
    path = folder / "checkpoint"
    with cache.locked(folder):
        if path.exists() and _has_its_checksum(path, url):
            with located(f"its copy at {path}"):
                return read_checkpoint(path)
        with cache.drafted(path) as draft:
            _log.info("Downloading %s, to be kept in %s", _address(url), folder)
            with draft.open("wb") as file:
                file.writelines(_chunks(_address(url)))
            if not _has_its_checksum(draft, url):
                raise SamesightError(
                    f"the download from {_address(url)} does not have the MD5 in its name. Try again, or {_BY_HAND}"
                )
            return read_checkpoint(draft)


def _address(url: str) -> str:
    if not url.startswith(SCHEME):
        return url
    root = os.environ.get(MIRROR_VARIABLE) or ZOO_URL
    return f"{root.rstrip('/')}/{url.removeprefix(SCHEME)}"


def _has_its_checksum(path: Path, url: str) -> bool:
    stated = _CHECKSUM.fullmatch(url)
    if not stated:
        return True
    digest = hashlib.md5(usedforsecurity=False)
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest().startswith(stated[1])


def _chunks(address: str) -> Iterator[bytes]:
    with (
        explained(
            f"cannot download {address}", f"Set {MIRROR_VARIABLE} to a mirror of the zoo, or {_BY_HAND}"
        ),
        urllib.request.urlopen(address, timeout=_SILENCE_SECONDS) as response,
    ):
        promised, received = int(response.headers.get("Content-Length", 0)), 0
        with tqdm(total=promised or None, unit="B", unit_scale=True, leave=False, disable=None) as progress:
            while max(promised, received) <= MOST_BYTES and (chunk := response.read(MEGABYTE)):
                received += len(chunk)
                progress.update(len(chunk))
                yield chunk
    if max(promised, received) > MOST_BYTES:
        raise SamesightError(TOO_LARGE)
    if received < promised:
        raise SamesightError(f"the download stopped after {received:,} of {promised:,} bytes. Try again.")
