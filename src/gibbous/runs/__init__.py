"""How work is run: seeds, progress, shards, workers, checkpoints and saved results."""
