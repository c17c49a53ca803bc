"""From documents to a training split and a held-out split that share no parent and no chunk."""
