"""`--prior`: a family's name, JSON, or the path or URL of a file."""

import re
from pathlib import Path

from ebshrink.core.priors.families.registry import FAMILIES
from ebshrink.core.request.errors import InputError
from ebshrink.tables.decoding import decode
from ebshrink.tables.locations import Location, locate


def prior_file(prior: str | None) -> Location | None:
    """A name that is neither a family nor a file is left for the core, which lists the families."""
    if prior is None or prior in ("auto", *FAMILIES) or prior.lstrip().startswith("{"):
        return None
    return None if re.fullmatch(r"[\w -]*", prior) and not Path(prior).is_file() else locate(prior)


def read_prior(path: Location) -> str:
    text = decode(path.read_bytes())[0].decode()
    if not text.lstrip().startswith("{"):
        raise InputError(f"--prior: {path} does not hold a JSON object, such as --summary saves")
    return text
