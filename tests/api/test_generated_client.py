"""A client from openapi-python-client, against the application."""

import importlib
import io
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq

from ebshrink.api.openapi import EXAMPLE_TABLE


def test_it_takes_the_answers_of_the_file_routes(http, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_bytes(http.get("/openapi.json").content)
    Path(tmp_path, "settings.yml").write_text("post_hooks: []")  # they only format the code
    options = [
        "--path",
        "openapi.json",
        "--config",
        "settings.yml",
        "--meta",
        "none",
        "--output-path",
        "made",
    ]
    subprocess.run(
        [sys.executable, "-m", "openapi_python_client", "generate", *options], cwd=tmp_path, check=True
    )
    monkeypatch.syspath_prepend(tmp_path)
    made, types, models = map(importlib.import_module, ("made", "made.types", "made.models"))
    client = made.Client("http://testserver").set_httpx_client(http)

    def post(route, **query):
        body = types.File(EXAMPLE_TABLE.encode())
        return importlib.import_module(f"made.api.tables.{route}").sync_detailed(
            client=client, body=body, **query
        )

    assert post("shrink_table").parsed.startswith("id,beta,se,eb_")
    assert "</html>" in post("report").parsed
    parquet = post("shrink_table", format_=models.ShrinkTableFormat.PARQUET)
    assert pq.read_table(io.BytesIO(parquet.content)).num_rows == 5
