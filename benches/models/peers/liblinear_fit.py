"""liblinear on a sparse matrix of ones, with C = 1. Arguments as for glmnet.R."""

import os
import sys
import time

import numpy as np
import scipy.sparse

try:
    from liblinear import liblinearutil
except ImportError:
    sys.exit(3)

l1_ratio, _, tolerance = map(float, sys.argv[1:])
y = np.fromfile("y")
rows = np.fromfile("rows").astype(int)
starts = np.fromfile("starts").astype(int)
x = scipy.sparse.csc_matrix((np.ones(len(rows)), rows, starts), (len(y), len(starts) - 1)).tocsr()
problem = liblinearutil.problem(y, x)
solver = 6 if l1_ratio else 0
# -B and -R give an intercept that is not penalised.
options = liblinearutil.parameter(f"-s {solver} -c 1 -B 1 -R -m {os.cpu_count()} -e {tolerance} -q")

start = time.perf_counter()
model = liblinearutil.train(problem, options)
seconds = time.perf_counter() - start

weights = np.ctypeslib.as_array(model.w, (model.nr_feature + 1,)) * (1 if model.get_labels()[0] == 1 else -1)
unseen = np.zeros(x.shape[1] - model.nr_feature)
np.concatenate([[seconds], weights[-1:], weights[:-1], unseen]).tofile("answer")
