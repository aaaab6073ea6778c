"""The stages of self-training (Bansal 2020) and their results."""
