"""The HTML templates. Every value is escaped on its way in."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from ebshrink import __version__
from ebshrink.findings.words import shortened
from ebshrink.report.account import heading
from ebshrink.report.used import titled

_templates = Environment(
    loader=PackageLoader("ebshrink.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"heading": heading, "shortened": shortened, "titled": titled}
_templates.globals |= {"version": __version__}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(**values)
