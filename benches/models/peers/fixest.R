# Two absorbed effects, with errors clustered by the first.
need("fixest")
setFixest_nthreads(0)
data <- data.frame(y, matrix(numbers("x"), length(y)), a = as.integer(numbers("a")), b = as.integer(numbers("b")))
time <- system.time(fit <- feglm(y ~ X1 + X2 + X3 + X4 + X5 | a + b, data, binomial(), cluster = ~a, notes = FALSE))
answer(time, coef(fit))
