"""Tokenizing a corpus in two phases: encode each input file into parts, then assemble the parts in a fixed order."""
