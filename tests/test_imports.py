"""Imports point inwards."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import ebshrink

ROOT = Path(ebshrink.__file__).parent
# A module may import from its own layer and from earlier ones.
LAYERS = [
    [
        "core.arrays",
        "core.errors",
        "core.notices",
        "core.prior",
        "core.parallel",
        "core.declaration",
        "core.request",
        "core.roots",
    ],
    ["core.fusion"],
    ["core.kernels"],
    ["core.distributions", "core.likelihoods"],
    ["core.model", "core.inputs", "core.tiles"],
    ["core.covariate_columns"],
    ["core.calls", "core.table"],
    ["core.results", "core.count_table"],
    ["core.fitting"],
    ["core.noise"],
    ["core.families"],
    ["core.uncertainty", "core.parameter_intervals"],
    ["core.covariates"],
    ["core.asked", "core.decisions"],
    ["core.outputs", "core.selected"],
    ["core.hits", "core.with_terms"],
    ["core.selection"],
    ["core.diagnostics"],
    ["core.pipeline"],
    ["core.in_memory", "core.joint"],
    ["catalogue"],
    ["report"],
    ["estimation"],
    ["tables"],
    ["wire"],
    ["client", "api", "cluster"],
    ["cli", "__main__"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
CORE_LIBRARIES = {
    "ebshrink",
    "loky",
    "llvmlite",
    "numpy",
    "pandas",
    "scipy",
    "threadpoolctl",
    *sys.stdlib_module_names,
}
MODULES = [
    path for path in ROOT.rglob("*.py") if path not in (ROOT / "__init__.py", ROOT / "core/__init__.py")
]


def layer(parts):
    return ".".join(parts[:2]) if parts[0] == "core" else parts[0]


def imported(path):
    """What it imports to run, which leaves out the imports that only annotations need."""
    statements = ast.parse(path.read_text()).body
    running = (each for each in statements if not ast.unparse(each).startswith("if TYPE_CHECKING"))
    for node in (node for each in running for node in ast.walk(each)):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_inwards():
    wrong = []
    for path in MODULES:
        own = layer(path.relative_to(ROOT).with_suffix("").parts)
        for library, *parts in imported(path):
            if own.startswith("core") and library not in CORE_LIBRARIES:
                wrong.append((path.name, library))
            elif library == "ebshrink" and parts != ["__version__"]:
                # A name from the package itself stands for the public functions.
                other = layer(parts) if parts and layer(parts) in DEPTH else "estimation"
                if DEPTH[other] > DEPTH[own]:
                    wrong.append((path.name, other))
    assert not wrong


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import ebshrink", ["numpy"]),
        ("import ebshrink.cli.estimate", ["scipy.optimize", "scipy.linalg", "scipy.sparse", "matplotlib"]),
        ("from ebshrink.api.server import create_app; create_app()", ["numpy", "pyarrow"]),
        (
            "import ebshrink; ebshrink.estimate([1, 5], 1)",
            ["fastapi", "matplotlib", "pyarrow", "pandas", "dask", "loky", "scipy.optimize", "scipy.linalg"],
        ),
    ],
)
def test_the_library_loads_only_what_it_needs(code, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not set(unwanted) & set(loaded.split())


def test_every_blas_is_loaded_before_any_is_held_to_one_thread():
    count = "print(len(threadpoolctl.ThreadpoolController().select(user_api='blas')))"
    code = f"import threadpoolctl, ebshrink.core.parallel; {count}; import scipy.linalg; {count}"
    before, after = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert before == after
