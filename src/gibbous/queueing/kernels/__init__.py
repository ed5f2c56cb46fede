"""Compiled code on arrays: the replay of a log, and the convolution behind the product form."""
