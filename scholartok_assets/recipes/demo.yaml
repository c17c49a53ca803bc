# Needs no network: it trains on the Python packages that scholartok itself depends on.
# A docstring has the same parent as its code, so a file never straddles the splits.
id: demo
training_utf8_bytes: 8 MiB
validation_utf8_bytes: 1 MiB
vocab_sizes: [8192, 16384]

sources:
  - {name: code, installed: code, weight_percent: 60}
  - {name: docstrings, installed: docstrings, weight_percent: 40}
