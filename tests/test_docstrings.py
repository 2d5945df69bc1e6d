"""Every public function has a numpydoc docstring, whose examples run."""

import doctest
import inspect
import re
from contextlib import ExitStack
from dataclasses import fields, is_dataclass
from typing import get_args

import pytest

import ebshrink
from benchmarks.load_server import running_server
from ebshrink.core.request.calls import types_of

ORDER = ["Parameters", "Returns", "Raises", "See Also", "References", "Examples"]
FUNCTIONS = [
    each
    for module in (ebshrink, ebshrink.cluster)
    for name in module.__all__
    if inspect.isfunction(each := getattr(module, name))
]
# The others cite a method, or point to the function that does.
WITHOUT_METHOD = {"priors", "sample"}


def results_within(hint):
    if is_dataclass(hint):
        yield hint
    for inner in [each.type for each in fields(hint) if each.repr] if is_dataclass(hint) else get_args(hint):
        yield from results_within(inner)


CLASSES = {ebshrink.Prior, ebshrink.Client}.union(*(results_within(types_of(each)[1]) for each in FUNCTIONS))
MEMBERS = {
    f"{owner.__name__}.{name}": getattr(member, "__func__", member)
    for each in CLASSES
    for owner in each.__mro__
    if owner.__module__.startswith("ebshrink")
    for name, member in vars(owner).items()
    if not name.startswith("_")
}
PUBLIC = {
    **{f"{each.__module__}.{each.__name__}": each for each in FUNCTIONS},
    **{name: each for name, each in sorted(MEMBERS.items()) if inspect.isfunction(each)},
    "Prior": ebshrink.Prior,
    "Client": ebshrink.Client,
    "set_threads": ebshrink.core.parallel.set_threads,
}
# A client's methods have the docstrings of the functions.
DISTINCT = {each.__doc__: name for name, each in reversed(PUBLIC.items())}


def sections_of(function):
    _, *parts = re.split(r"^(\w[\w ]+)\n-{4,}\n", inspect.getdoc(function) or "", flags=re.MULTILINE)
    return dict(zip(parts[::2], parts[1::2], strict=True))


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_its_sections(name):
    sections, signature = sections_of(PUBLIC[name]), inspect.signature(PUBLIC[name])
    assert list(sections) == [each for each in ORDER if each in sections]
    assert ">>>" in sections["Examples"]
    assert ("Returns" in sections) == (signature.return_annotation is not None)
    headings = re.findall(r"^\**(\w[\w, ]*?)(?: : .+)?\n    \S", sections.get("Parameters", ""), re.MULTILINE)
    described = [each for heading in headings for each in heading.split(", ")]
    assert sorted(described) == sorted(signature.parameters.keys() - {"self", "cls"})


@pytest.mark.parametrize("function", FUNCTIONS, ids=lambda each: each.__name__)
def test_a_method_has_its_references_and_each_is_cited(function):
    sections = sections_of(function)
    listed = re.findall(r"^\.\. \[(\d+)\]", sections.get("References", ""), re.MULTILINE)
    assert set(listed) == set(re.findall(r"\[(\d+)\]_", function.__doc__))
    assert listed or "its references" in sections.get("See Also", "") or function.__name__ in WITHOUT_METHOD


def test_every_public_name_is_described():
    assert all(getattr(ebshrink, name).__doc__ for name in ebshrink.__all__)


@pytest.mark.parametrize("name", sorted(DISTINCT.values()))
def test_its_examples_run(name, monkeypatch):
    # An example sets the threads, which must not outlast it.
    monkeypatch.setattr(ebshrink.core.parallel, "_threads", None)
    with ExitStack() as stack:
        given = {"url": stack.enter_context(running_server()).url} if name == "Client" else {}
        examples = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), given, name, None, 0)
        failed, tried = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(examples)
    assert tried and not failed
