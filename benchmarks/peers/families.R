# R's quantile and Huber regressions of y on all other columns. Those that are timed do no more than find estimates.

library(MASS)
suppressPackageStartupMessages(library(quantreg))

with_errors <- function(summary) summary$coefficients[, 1:2]

list(
  quantile = function(table) coef(suppressWarnings(rq(y ~ ., 0.9, table, method = "pfn"))),
  quantile_with_errors = function(table) {
    fit <- suppressWarnings(rq(y ~ ., 0.9, table, method = "pfn"))
    with_errors(summary(fit, se = "ker"))
  },
  huber = function(table) coef(rlm(y ~ ., table)),
  huber_with_errors = function(table) with_errors(summary(rlm(y ~ ., table, acc = 1e-10, maxit = 100)))
)
