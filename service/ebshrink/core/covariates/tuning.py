"""The statistical settings of covariates, each with its equation or what happens without it.

Figures are paired runs of the truths in `benchmarks/covariates.py`, whose `--set NAME=VALUE` changes one.
Error rates are those of the worst third at a nominal 10%. Those marked "saved" act when a saved prior
scores rows, so to change one is to change that prior's columns.
"""

# Choosing terms

# A block must add PENALTY + PENALTY_PER_LOG · log(covariates) to the log marginal likelihood. With five
# useless covariates on 100 rows, RMSE is 1.0% higher without the first, and 1.7% without the second.
PENALTY, PENALTY_PER_LOG = 1.0, 1.4
# The information is scaled by max(Σ slope² / Σ information, this). With no floor, RMSE is 0.8% higher at 300
# rows of "one rich corner", and 6.9% of discoveries are false for 5.2% at 3,000.
LEAST_CALIBRATION = 0.5
# The search starts from logit max(π, this), as a fit of one prior may find π = 0. It hardly moves the answer.
LEAST_STARTING_PI = 0.05
# A last fit to the rows that have every covariate of the mode is made if they are this share of all.
LEAST_COMPLETE = 0.2
# Knots lie at this many even quantiles of the distinct values, and at this one in each tail.
KNOTS, TAIL_KNOT = 22, 0.01
# A curve's k-th cosine has a prior sd of k to this power: between a random walk (−1) and a cubic spline (−2).
COSINE_DECAY = -1.5
# Prior sds for logit π, the log stretch, and the mode in spreads of z: where learnt ones start and may end.
FIRST_SD, WIDEST_LABELS, WIDEST_CURVE = (0.5, 0.3, 0.3), (3.0, 2.0, 100.0), (50.0, 30.0, 100.0)
# The same, for fixed ones. Under the guard, intercepts stay near the family's own fit unless the rows object.
GUARDED_INTERCEPT, GUARDED_LINE = (1.5, 1.0, 100.0), (5.0, 3.0, 100.0)
# A fitted row's residual is divided by √(1 − min(leverage, this)), which must stay finite.
MOST_LEVERAGE = 0.9

# Drawing strata

# At each of two depths, a box is parted if it expects this many real effects, as every box of pure noise
# may make a false discovery of its own. Without: 14% for 5% ("one rich corner", 300 rows).
LEAST_BOX_EFFECTS = (8.0, 120.0)
# And if a trait has this sd in it. Without: 2% fewer discoveries ("useless, heavy", 1,000 rows).
LEAST_BOX_SPREAD = (0.02, 0.04)
# Each part must have this many rows. With only one: 9.5% for 7.8% ("trial", 60 rows).
LEAST_BOX_ROWS = 40
# A cut minimises |share before it − its aim| + this · share across it. Without, one more row moves 19
# s-values by over 0.05 on average, for 2.4 (30 labels on 8,000 rows).
CROSSING_PENALTY = 4.0
# A stratum's share of effects is at least this part of the table's. Without: 7% for 1% in the poorest
# third, for 0.1% more discoveries ("trial", 3,000 rows).
LEAST_STRATUM_SHARE = 0.5
# Saved. Boxes bound signal ** SIGNAL_POWER. At 1, error rates are the same, with up to 1% fewer discoveries.
SIGNAL_POWER = 0.25

# Error rates within strata

# Saved. A factor on the odds of error, as the rows have had a say in their own strata. Without: 10.6% for
# 9.3% ("trial", 300 rows), and 5% more discoveries over all the truths.
CAUTION = 1.3
# Saved. The odds also rise by min(stratum's share / row's share, this). With no rise: 19% for 5% ("one rich
# corner", 3,000 rows). With no cap, no figure changes.
MOST_SHORTFALL = 50.0
# Saved. Rows are ranked apart in these bands of their share of effects, or sure rows would pay for the
# others. Without: 34% for 5% ("one rich corner", 3,000 rows).
BANDS = (0.06, 0.25)
# Saved. A row's influence on its own log stretch is taken out up to this. With no cap, no figure changes.
MOST_INFLUENCE = 1.5
# Saved. Influences are left in if no label's variance is above this, which spares a pass over the rows.
NEGLIGIBLE_LABEL_VARIANCE = 0.01

# Warnings

# `depends_on_s`: a trend counts from this many of its standard errors, and from this correlation.
CLEAR_TREND, LEAST_TREND_CORRELATION = 4.0, 0.06
# Each test takes the rows up to one of these quantiles of s, as the noisiest would blur all the others.
TREND_QUANTILES = (0.5, 0.92)
# `leaking_covariates`: this quantile of the gaps between neighbours is below this share both of the noise
# and of the gaps between other rows, among at least so many pairs.
LEAK_QUANTILE, LEAK_SHARE, LEAST_LEAK_PAIRS = 0.75, 0.1, 30
