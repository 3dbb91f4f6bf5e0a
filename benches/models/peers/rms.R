# The bare fitter of the ordinal model.
need("rms")
x <- matrix(numbers("x"), length(y))
time <- system.time(fit <- orm.fit(x, y, compstats = FALSE))
answer(time, tail(fit$coefficients, ncol(x)))
