"""Tree ensembles: a matrix of encoded features goes in; scores, or each feature's contribution, come out.

Read `forest` and `boosted` first. `convert` reads other libraries' trees into the arrays of `nodes`. `kernel` gives
each batch to the quicker of two compiled kernels, `traversal` for a few rows and `bitvector` for many.
"""
