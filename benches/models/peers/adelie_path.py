"""adelie's path. It needs NumPy 1, so BENCH_ADELIE_PYTHON names a Python of its own. Arguments as for glmnet.R."""

import os
import sys
import time

import numpy as np

try:
    import adelie
except ImportError:
    sys.exit(3)

l1_ratio, folds, tolerance = map(float, sys.argv[1:])
y = np.fromfile("y")
penalties = np.fromfile("penalties")
x = np.fromfile("x").reshape(-1, len(y)).T
mean = x.mean(axis=0)
scale = x.std(axis=0)
standardised = np.asfortranarray((x - mean) / scale)
options = {"alpha": l1_ratio, "n_threads": os.cpu_count(), "tol": tolerance, "irls_tol": tolerance}

start = time.perf_counter()
if folds:
    ratio = penalties[-1] / penalties[0]
    adelie.cv_grpnet(standardised, adelie.glm.binomial(y), n_folds=int(folds), min_ratio=ratio, seed=0, **options)
state = adelie.grpnet(standardised, adelie.glm.binomial(y), lmda_path=penalties, early_exit=False, **options)
seconds = time.perf_counter() - start

slopes = state.betas.toarray() / scale
np.append(seconds, np.column_stack([state.intercepts - slopes @ mean, slopes])).tofile("answer")
