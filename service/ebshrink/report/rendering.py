"""The HTML templates. Every value is escaped on its way in."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ebshrink import __version__
from ebshrink.report.account import heading
from ebshrink.report.findings import DISCOVERY_LEVEL
from ebshrink.report.text import shortened

_templates = Environment(
    loader=PackageLoader("ebshrink.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"heading": heading, "shortened": shortened}
_templates.globals |= {"version": __version__, "discovery_level": DISCOVERY_LEVEL}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(**values)
