"""The statistical constants of the joint model.

Figures compare paired fits with and without a constant, on the truths of `benchmarks/joint_truths.py`, as
rows × conditions. "Wrong" is the share of wrong signs at an s-value of 0.05. Most rest on a few seeds.
"""

# The starting patterns

# The built-in covariances ρ11ᵀ + (1 − ρ)I, beside ρ = 1.
EQUAL_CORRELATIONS = 0.0, 0.5, 0.9
# Built-in patterns are in the data's own units if the conditions' median errors are within the second ratio,
# and in units of those errors if they differ by more than the first.
SAME_UNITS, OTHER_UNITS = 1.25, 100.0
# A row seeds patterns if the χ² p-value of Σ(z/s)² is below the first, and without its largest term below the
# second. Without the second, the RMSE on subsets, 3,000 × 6, is 1.1% higher.
STRONG_ROW_LEVEL, SHARED_ROW_LEVEL = 0.01, 0.1
# Clusters of seeds = min(strong rows / the second, the first, 2 × conditions).
MOST_SEEDS, ROWS_A_SEED = 12, 15
# Further searches from new seeds, for tables within these rows and conditions. Without them, the RMSE on
# subsets, 3,000 × 6, is 1.1% higher.
RESTARTS, RESTART_ROWS, RESTART_CONDITIONS = 2, 6_000, 16

# Learning patterns

# A component is dropped if Σ responsibility is under the first, and a learnt pattern if Kish's effective
# number of its rows is under the second.
FEWEST_HELD, FEWEST_LEARNT_FROM = 0.1, 3.0
# A learnt pattern also competes at this multiple of its covariance. Without that, on blocks with a tenth of
# the rows' effects 100 times larger, one fit in four has 2.9 times the RMSE.
COPY_SCALE = 64.0
# A pattern of up to this rank is also tried in parts. Without that, on subsets, 5,000 × 30, seed 2 has
# 7.2% wrong for 4.4%, though 16 other seeds are unchanged.
MOST_SPLIT_RANK = 4
# A condition's loadings are 0 unless their χ² p-value is below this. Without it, subsets, 3,000 × 24, has
# 5.3% wrong for 3.7%.
LOADING_LEVEL = 1e-3
# The same for a difference between two conditions' loadings. Without it, the RMSE there is 1.1% higher.
FUSING_LEVEL = 1e-4
# A specific variance is 0 unless it exceeds this many standard errors. Without it, 5.1% are wrong there.
SPECIFIC_ERRORS = 2.5
# The n specific variances are pooled unless Cochran's Q > n + this × √(2n).
HETEROGENEITY_SDS = 2.0
# Loadings are vague, and never set to 0, if their sampling variance is over this × the largest variance.
VAGUE_SHARE = 0.1
# Vague loadings are shrunk only if their sampling variance is over this × the least, so never all of them.
THIN_RATIO = 3.0
# That shrinkage takes this × the sampling variance under known factors. With 1, on factors, 2,000 × 5 with 10
# cells in one condition, the worst condition's 90% intervals cover 91.7% for 92.5%.
LOADING_VARIANCE_INFLATION = 4.0

# The errors' correlation

# First guess = ½ log[(Σ cos(a − b) + c) / (Σ cos(a + b) + c)], with c = √rows + this × conditions.
GUESS_PSEUDO_COUNT = 0.5
# EM's step is lengthened by up to this factor. With plain steps, on built_in, 3,000 × 5 with a correlation of
# −0.2, one fit in six has an RMSE 14% higher.
MOST_ACCELERATION = 3.0
# A correlation under this must show in the first guess too. Without that, shared effects of ±3 in 30% of
# 3,000 × 4 have 6.5% wrong for 3.1%.
SLIGHT_CORRELATION = 0.25
# Errors are correlated if 2 × gain > pairs + this × √(2 × pairs).
CORRELATION_TEST_SDS = 2.0
# The same for a fit with under the second share of null rows. Without it, on normal effects in every row,
# 2 of 86 fits have a higher RMSE, by up to 41%.
STRICT_TEST_SDS, FEW_NULLS = 6.0, 0.1
# In that test, the uncorrelated fit also gets these multiples of its scales. Without them, the RMSE of those
# 86 fits is 7.7% higher on average.
FINER_SCALES = 0.5, 0.5**0.5, 1.0, 2.0**0.5, 2.0
# Conditions are not fitted alone if the z-scores, clipped at the second, or their sizes, have a root mean
# square correlation over the first.
PLAINLY_DEPENDENT, SCORE_CLIP = 0.07, 4.0

# Penalties Σ pseudo-count × log weight on wide components, so that evidence can move any row

# Shared by N(0, scale × I), in units of the median errors.
RESERVE_PSEUDO_COUNT, RESERVE_SCALES = 0.5, (1.0, 16.0, 256.0)
# For N(0, scale), in each condition that is fitted alone.
ALONE_PSEUDO_COUNT, ALONE_SCALE = 0.02, 64.0
# For the widest of the components that a caller gives.
WIDEST_PSEUDO_COUNT = 1e-3

# Intervals and s-values

# Intervals add effects of variance this × √(2 / Σ (s² + spread)⁻²). Without them, on factors, 200 × 5, the
# worst condition's 90% intervals cover 85% for 94%.
UNSEEN_ERRORS = 2.0
# The least such spread of the effects, in squared median errors.
LEAST_SPREAD = 0.1
# A share of hidden nulls must gain this log-likelihood. Without it, there are 2% fewer discoveries.
NULL_SHARE_GAIN = 1.5
# It is fitted only for components with weight × rows of at least this.
NULL_SHARE_ROWS = 10.0
# Effects of a variance under this × s² get the largest share that the rows allow. Without that, on subsets,
# 5,000 × 30, seed 0 has 8.0% wrong for 5.1%, though 16 other seeds hardly change.
FAINT_VARIANCE = 0.5
# A band's rate r is multiplied by (expected errors + this × r) / (Σ rates + this × r).
BAND_PSEUDO_COUNT = 3.0
# Storey's 1 − λ: the share of the nulls, from the end that looks most null, that bounds their number.
NULL_LIKE_SHARE = 0.3
