# Cross-validate with cv.glmnet at its default tolerance. benchmarks/glmnet.py writes the inputs and reads the outputs.
# Usage: Rscript glmnet.R DIRECTORY FAMILY L1_RATIO
suppressMessages(library(glmnet))
arguments <- commandArgs(trailingOnly = TRUE)
setwd(arguments[1])
family <- arguments[2]
read_doubles <- function(name) readBin(name, "double", file.size(name) / 8)

y <- read_doubles("y.bin")
x <- read_doubles("x.bin")
if (file.exists("indptr.bin")) {
  x <- sparseMatrix(i = read_doubles("indices.bin"), p = read_doubles("indptr.bin"), x = x, index1 = FALSE)
} else {
  dim(x) <- c(length(y), length(x) / length(y))
}
result <- cv.glmnet(
  x, y,
  family = family, alpha = as.numeric(arguments[3]),
  lambda = read_doubles("lambdas.bin"), foldid = read_doubles("folds.bin"),
  type.measure = if (family == "gaussian") "mse" else "class"
)
writeBin(result$cvm, "errors.bin")

# The fit to all rows, as (output, coefficient, lambda, value) records. Coefficient 1 is the intercept.
outputs <- coef(result$glmnet.fit)
if (!is.list(outputs)) outputs <- list(outputs)
records <- lapply(seq_along(outputs), function(index) t(cbind(index, as.matrix(summary(outputs[[index]])))))
writeBin(as.double(unlist(records)), "coefficients.bin")
