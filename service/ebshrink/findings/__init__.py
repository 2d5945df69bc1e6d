"""The answers to a user's questions, as sentences and tables: for the report, a notebook and the command."""
