"""Runs cebmf_torch's `cash` with its defaults for `benchmarks.covariates`, in whichever Python has it."""

import sys
import time

import numpy as np
import torch
from cebmf_torch.cebnm import cash_posterior_means

z, s, x = torch.from_numpy(np.fromfile(sys.argv[1]).reshape(3, -1)).float()
torch.manual_seed(0)
cash_posterior_means(x[:200, None], z[:200], s[:200], n_epochs=1)
start = time.perf_counter()
mean = cash_posterior_means(x[:, None], z, s).post_mean
np.append(mean.detach().double().numpy(), time.perf_counter() - start).tofile(sys.argv[1])
