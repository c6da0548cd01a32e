# Cross-validate ranger over depth and mtry, scoring every forest size from one fit, and refit the best.
# Usage: Rscript ranger.R DATA_CSV FOLD_FILE DEPTHS MTRYS TREE_COUNTS, with comma-separated lists. Depth 0 is unlimited.
suppressMessages(library(ranger))
arguments <- commandArgs(trailingOnly = TRUE)
lists <- lapply(strsplit(arguments[3:5], ","), as.integer)
table <- read.csv(arguments[1], colClasses = "numeric")
x <- as.matrix(table[-1])
y <- factor(table$y)
folds <- scan(arguments[2], quiet = TRUE)
grid <- expand.grid(depth = lists[[1]], mtry = lists[[2]])
tree_counts <- lists[[3]]

fit_forest <- function(row_mask, grid_index, tree_count) {
  ranger(
    x = x[row_mask, ], y = y[row_mask], num.trees = tree_count, max.depth = grid$depth[grid_index],
    mtry = grid$mtry[grid_index], num.threads = 1, seed = 1, verbose = FALSE
  )
}

errors <- matrix(0, nrow(grid), length(tree_counts))
for (fold in unique(folds)) {
  for (grid_index in seq_len(nrow(grid))) {
    forest <- fit_forest(folds != fold, grid_index, max(tree_counts))
    votes <- predict(forest, x[folds == fold, ], predict.all = TRUE, num.threads = 1)$predictions
    for (stage in seq_along(tree_counts)) {
      stage_votes <- votes[, seq_len(tree_counts[stage])]
      counts <- sapply(seq_len(nlevels(y)), function(label) rowSums(stage_votes == label))
      error_count <- sum(max.col(counts, "first") != as.integer(y[folds == fold]))
      errors[grid_index, stage] <- errors[grid_index, stage] + error_count / length(y)
    }
  }
}
best <- arrayInd(which.min(errors), dim(errors))
invisible(fit_forest(TRUE, best[1], tree_counts[best[2]]))
cat(errors)
