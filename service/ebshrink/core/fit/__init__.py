"""The penalised maximum of the marginal likelihood. `problem.py` states it."""
