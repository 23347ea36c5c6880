"""Results other than one run's score: sizes, timings, pooled folds and embeddings."""
