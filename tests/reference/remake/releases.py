"""What an earlier release writes. Its `service` folder must come first on PYTHONPATH.

The rows behind the saved priors were not kept. So the release opens each prior, writes it out again, and
answers the saved request under it.
"""

import json
from pathlib import Path

OWN_SERVICE = Path(__file__).resolve().parents[3] / "service"


def release(version):
    import ebshrink

    if Path(ebshrink.__file__).resolve().is_relative_to(OWN_SERVICE) or ebshrink.__version__ != version:
        raise SystemExit(f"This file needs a checkout of ebshrink {version} on PYTHONPATH.")
    return ebshrink


def written(result):
    return json.loads(json.dumps(result.prior.to_dict()))


def prior(case, _):
    for name, value in written(release("0.1.0").estimate([0.3, -4.0], 1, prior=case)).items():
        yield name, value, 0


def joint_prior(case, _):
    outputs = ["mean", "lower"]
    result = release("0.2.0").estimate_joint(**case["request"], prior=case["prior"], outputs=outputs)
    yield "prior", written(result), 0
    for name in outputs:
        yield name, result.posterior[name], 1e-7


def terms(case, _):
    result = release("0.2.0").estimate(**case["request"])
    yield "request/prior", written(result), 0
    yield "prior_mode", result.posterior["prior_mode"], 1e-7 * abs(result.posterior["prior_mode"])
