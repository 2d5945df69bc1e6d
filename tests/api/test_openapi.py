import json
from pathlib import Path

from benchmarks.load_schema import fuzz
from ebshrink.api.openapi import document

SAVED = Path(__file__).parents[2] / "openapi" / "openapi.json"


def meaning(node):
    """A document without what pydantic words or orders differently from one version to the next."""
    if isinstance(node, list):
        return sorted(map(meaning, node), key=lambda item: json.dumps(item, sort_keys=True))
    if not isinstance(node, dict):
        return node
    decorations = (("title", node.get("title")), ("additionalProperties", True))
    return {key: meaning(value) for key, value in node.items() if (key, value) not in decorations}


def nodes(node):
    if isinstance(node, dict):
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from nodes(child)


def test_the_saved_document_is_current(http):
    served = http.get("/openapi.json").json()
    assert meaning(json.loads(SAVED.read_text())) == meaning(served), "run `make openapi`"


def test_the_document_suits_client_generators():
    schemas = document()["components"]["schemas"]
    assert [name for name, schema in schemas.items() if "estimate_mode" in schema["properties"]] == ["Prior"]
    for node in nodes(schemas):
        if node.get("type") in ("number", ["number", "null"]):
            assert node["format"] == "double"
        assert "oneOf" not in node
        assert node.get("anyOf", [])[1:] in ([], [{"type": "null"}])


def test_generated_requests_get_no_server_error_and_no_answer_outside_the_schema():
    assert fuzz(cases_per_route=8, phases="examples,fuzzing") == 0
