"""The kinds of noise that stand between an effect and its row. Each is one file."""
