# With one event in a set, Breslow's rule is exact, and the bare fitter serves. Other sets need the exact method.
need("survival")
x <- matrix(numbers("x"), length(y))
set <- as.integer(numbers("set"))
outcome <- Surv(rep(1, length(y)), y)
if (sum(y) == length(unique(set))) {
  fit_once <- function() coxph.fit(x, outcome, set, NULL, NULL, coxph.control(), NULL, "breslow", NULL, resid = FALSE)
  fit_once()
} else {
  fit_once <- function() coxph(outcome ~ x + strata(set), method = "exact")
}
time <- system.time(fit <- fit_once())
answer(time, fit$coefficients)
