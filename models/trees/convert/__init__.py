"""Other libraries' models go in, and node arrays come out, or an error that names what cannot be reproduced.

Read `trees.py` first. There is one file for each library, and `sources.py` tells which of them a model or file needs.
"""
