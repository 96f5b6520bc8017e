# R's side of scripts.py. The script that it is given ends in a named list of functions, each from a data frame to numbers.

fits <- source(commandArgs(trailingOnly = TRUE)[1])$value

columns <- readLines("columns.txt")
values <- readBin("table.f64", "double", file.size("table.f64") / 8)
table <- as.data.frame(matrix(values, ncol = length(columns), dimnames = list(NULL, columns)))
rm(values)

requests <- file("stdin", "r")
while (length(name <- readLines(requests, 1))) {
  # system.time collects the garbage first.
  seconds <- system.time(answer <- fits[[name]](table))[["elapsed"]]
  result <- list(seconds = jsonlite::unbox(seconds), answer = as.numeric(answer))
  writeLines(jsonlite::toJSON(result, digits = NA))
  flush(stdout())
}
