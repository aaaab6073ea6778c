"""Commands that chain training, evaluation and reporting runs."""
