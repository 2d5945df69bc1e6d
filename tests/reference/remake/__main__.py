"""Works a reference file's answers out afresh from its inputs, and compares them with those that it holds."""

import argparse
import copy
import json
from pathlib import Path

import numpy as np

from tests.real_tables import reference
from tests.reference.remake import optima, peers, posteriors, releases

# For each file, what remakes one of its cases. A maker yields (field, answer, the difference allowed).
MAKERS = {
    "posteriors": [posteriors.normal_noise],
    "t_posteriors": [posteriors.t_noise],
    "penalties": [posteriors.penalties],
    "hard_fits": [optima.hard_fit],
    "real_fits": [optima.real_fit, peers.ebnm],
    "ashr": [peers.ashr],
    "meta_regression": [peers.meta_regression],
    "population": [peers.population],
    "joint": [peers.mashr],
    "saved_priors": [releases.prior],
    "saved_joint_priors": [releases.joint_prior],
    "saved_terms": [releases.terms],
}


def cases_of(document):
    """Each case with a label. They are parts of the document, and not copies."""
    cases = document.get("cases", [document]) if isinstance(document, dict) else document
    return list(cases.items() if isinstance(cases, dict) else enumerate(cases))


def share_of_allowance(old, new, allowed):
    """Over 1 is a disagreement. Where no difference is allowed, the two need not be numbers."""
    if old == new:
        return 0.0
    if old is None or new is None or not np.any(allowed) or np.shape(old) != np.shape(new):
        return np.inf
    share = np.abs(np.subtract(new, old)) / np.maximum(allowed, 1e-320)
    return np.max(np.where(np.isnan(share), np.inf, share))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.reference.remake", description=__doc__)
    parser.add_argument("name", choices=MAKERS)
    parser.add_argument("--cases", type=int, nargs="+", help="only these, counted from 0")
    parser.add_argument("--output", type=Path, help="write the remade file here")
    arguments = parser.parse_args()
    document, shares = reference(arguments.name), []
    for place, (label, case) in enumerate(cases_of(document)):
        if arguments.cases and place not in arguments.cases:
            continue
        given = copy.deepcopy(case)
        for maker in MAKERS[arguments.name]:
            for field, answer, allowed in maker(given, label):
                part, _, name = field.rpartition("/")
                holder, answer = case[part] if part else case, np.asarray(answer).tolist()
                shares.append(share_of_allowance(holder[name], answer, allowed))
                if shares[-1] > 1:
                    print(f"case {label}, {field}: {holder[name]!s:.300} is now {answer!s:.300}")
                holder[name] = answer
    if arguments.output:
        arguments.output.write_text(json.dumps(document) + "\n")
    print(f"{len(shares)} fields. The largest difference is {max(shares):.2g} of what the tests allow.")
    return int(max(shares) > 1)


if __name__ == "__main__":
    raise SystemExit(main())
