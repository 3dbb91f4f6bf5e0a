# Arguments: the L1 ratio, the folds (or 0) and the tolerance. A dense matrix is standardised, and a sparse one is not.
need("glmnet")
arguments <- as.numeric(commandArgs(TRUE))
is_dense <- file.exists("x")
if (is_dense) {
  x <- matrix(numbers("x"), length(y))
} else {
  rows <- as.integer(numbers("rows"))
  starts <- as.integer(numbers("starts"))
  x <- new("dgCMatrix", i = rows, p = starts, x = rep(1, length(rows)), Dim = c(length(y), length(starts) - 1L))
}
glmnet.control(fdev = 0, devmax = 1)
options <- list(
  quote(x), quote(y), family = "binomial", alpha = arguments[1], lambda = numbers("penalties"),
  standardize = is_dense
)
if (packageVersion("glmnet") >= "5.0") {
  options$control <- list(thresh = arguments[3])
} else {
  options$thresh <- arguments[3]
}
if (arguments[2] > 0) {
  time <- system.time(fit <- do.call("cv.glmnet", c(options, nfolds = arguments[2]))$glmnet.fit)
} else {
  time <- system.time(fit <- do.call("glmnet", options))
}
answer(time, as.matrix(coef(fit)))
