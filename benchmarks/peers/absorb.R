# fixest's regression with three sets of effects and errors clustered by worker, on all cores. Singletons stay.

library(fixest)
setFixest_nthreads(parallel::detectCores())
setFixest_notes(FALSE)

fit <- function(table, ...) {
  model <- feols(y ~ x1 + x2 + x3 + x4 + x5 | worker + firm + year, table, cluster = ~worker, fixef.rm = "none", ...)
  c(coef(model), se(model))
}

list(default = fit, exactly = function(table) fit(table, fixef.tol = 1e-9))
