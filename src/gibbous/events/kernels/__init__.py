"""What compiled handlers run on: the queue, the loop and the context. Plain handlers share the distributions."""
