"""What the commands print: results, comparisons, dataset previews, charts and progress."""
