"""Schemathesis on the saved OpenAPI file: no 5xx, and no answer outside the schema."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.load_server import running_server

DOCUMENT = Path(__file__).resolve().parents[1] / "openapi" / "openapi.json"
CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance"
)


def fuzz(cases_per_route: int, phases: str = "examples,coverage,fuzzing", seed: int = 1) -> int:
    """Schemathesis's exit status."""
    # A lower limit keeps a drawn `count` from taking seconds.
    with running_server(max_values=100_000) as server, tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-m", "schemathesis.cli", "run", str(DOCUMENT), f"--url={server.url}"]
        command += [f"--checks={CHECKS}", f"--phases={phases}", f"--max-examples={cases_per_route}"]
        command += [f"--seed={seed}", "--suppress-health-check=all", "--request-timeout=60"]
        return subprocess.run(command, cwd=scratch, check=False).returncode


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases-per-route", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    sys.exit(fuzz(arguments.cases_per_route, seed=arguments.seed))
