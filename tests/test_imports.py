"""Imports point inwards."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import ebshrink

ROOT = Path(ebshrink.__file__).parent
# A module may import from its own layer and from earlier ones.
LAYERS = [
    ["core.cores", "core.numerics"],
    ["core.parallel", "core.tuning"],
    ["core.request"],
    ["core.bayes"],
    ["core.likelihoods"],
    ["core.data"],
    ["core.priors"],
    ["core.fit"],
    ["core.calibration"],
    ["core.covariates"],
    ["core.choice"],
    ["core.outputs"],
    ["core.pipeline"],
    ["core.in_memory", "core.joint"],
    ["core.arms"],
    ["catalogue"],
    ["findings"],
    ["report"],
    ["estimation"],
    ["tables"],
    ["wire"],
    ["client", "api", "cluster", "r"],
    ["cli", "__main__"],
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}
CORE_LIBRARIES = {
    "ebshrink",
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
    """Wherever the import stands: in a function, or under `TYPE_CHECKING`."""
    for node in ast.walk(ast.parse(path.read_text())):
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


def test_no_modules_of_the_core_import_each_other():
    core = {path.relative_to(ROOT).with_suffix("").parts: path for path in (ROOT / "core").rglob("*.py")}
    graph = {
        own: {
            other
            for _, *parts in imported(path)
            for other in (tuple(parts), tuple(parts[:-1]))
            if other in core
        }
        for own, path in core.items()
    }
    assert len(list(TopologicalSorter(graph).static_order())) == len(core)


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import ebshrink", ["numpy"]),
        ("import ebshrink; ebshrink.core", ["numpy"]),
        ("import ebshrink.cli.estimate", ["scipy.optimize", "scipy.linalg", "scipy.sparse", "matplotlib"]),
        ("from ebshrink.api.server import create_app; create_app()", ["numpy", "pyarrow"]),
        (
            "import ebshrink; ebshrink.estimate([1, 5], 1)",
            ["fastapi", "matplotlib", "pyarrow", "pandas", "dask", "scipy.optimize", "scipy.linalg"],
        ),
    ],
)
def test_the_library_loads_only_what_it_needs(code, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"], text=True
    )
    assert not set(unwanted) & set(loaded.split())


def test_a_plain_import_reaches_the_public_modules():
    code = "import ebshrink; ebshrink.core.parallel.set_threads(1); ebshrink.cluster.estimate"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert not hasattr(ebshrink, "absent") and not hasattr(ebshrink.core, "absent")


def test_every_blas_is_loaded_before_any_is_held_to_one_thread():
    count = "print(len(threadpoolctl.ThreadpoolController().select(user_api='blas')))"
    code = f"import threadpoolctl, ebshrink.core.parallel; {count}; import scipy.linalg; {count}"
    before, after = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert before == after
