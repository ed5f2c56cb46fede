"""What compiled code in every part shares: the compiler's options and the random generator."""
