"""Times cebmf_torch for `benchmarks.peers`, in whichever Python has it installed."""

import sys
import time
from statistics import median

import numpy as np
import torch
from cebmf_torch import ebnm

FITS = {
    "point_laplace": ebnm.ebnm_point_laplace,
    "point_exponential": ebnm.ebnm_point_exp,
}

path, family, groups, budget = sys.argv[1:]
z, s = torch.from_numpy(np.fromfile(path).reshape(2, int(groups), -1))
FITS[family](z[0, :100], s[0, :100])
seconds = []
while not seconds or sum(seconds) < float(budget):
    start = time.perf_counter()
    log_likelihood = sum(FITS[family](*rows).log_lik for rows in zip(z, s, strict=True))
    seconds.append(time.perf_counter() - start)
print(median(seconds), float(log_likelihood))
