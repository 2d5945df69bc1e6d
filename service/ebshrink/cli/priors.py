"""`--prior`: a family's name, JSON, or the path or URL of a summary or of an output that carries one."""

import re
from pathlib import Path

import orjson

from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.errors import InputError
from ebshrink.tables.decoding import decode
from ebshrink.tables.locations import Location, locate
from ebshrink.tables.metadata import FINISHED, stored_fields


def prior_file(prior: str | None) -> Location | None:
    """A name that is neither a family nor a file is left for the core, which lists the families."""
    if prior is None or prior in ("auto", *FAMILIES) or prior.lstrip().startswith("{"):
        return None
    if re.fullmatch(r"[\w -]*", prior) and not (prior and Path(prior).exists()):
        return None
    path = locate(prior)
    return path / FINISHED if path.is_dir() else path


def read_prior(path: Location) -> str:
    with path.open("rb") as file:
        stored = stored_fields(file)
        data = file.read() if stored is None else stored
    if path.name == FINISHED:
        data = _summary_of_folder(data)
    if not data:
        raise InputError(f"--prior: {path} holds no summary. Name an output of ebshrink, or its whole folder")
    text = decode(data)[0].decode()
    if not text.lstrip().startswith("{"):
        raise InputError(f"--prior: {path} does not hold a JSON object, such as --summary saves")
    return text


def _summary_of_folder(listing: bytes) -> bytes:
    """Other programs leave a file of this name too."""
    try:
        return orjson.dumps(orjson.loads(listing)["summary"])
    except (ValueError, LookupError, TypeError):
        return b""
