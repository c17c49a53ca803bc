"""Measuring tokenizers on held-out text. `rule.py` alone decides; everything else informs."""
