"""The statistical constants: those that shape an answer, and that no mathematics fixes.

They were set by simulation, and confirmed on other seeds. Each has its equation, and where it was tried,
what the named benchmark gives without it, as "with → without". "False" is the share of false discoveries at
a nominal 10%. Numerical tolerances stand beside their code.
"""

# ── The guard: fit/penalty.py has the equation. Benchmarks: guard, selection and counts ──

# The null, effect, spread and shrinkage counts at full strength. The last two outweigh the effect count, so
# that on noise the slab comes out wide and rare. docs/measured.md has what they buy and cost.
GUARD_COUNTS = 1.25, 0.1, 0.3, 0.3
# The scale that those two favour, over the geometric mean of s.
FAVOURED_SCALE = 2.0
# The guard fades linearly between these gains in log-likelihood on the point mass.
GAIN_FADE = 3.0, 6.0
# Where effects are clear but π is not, a null count grows in between these slacks in π.
# 30% at ±3, 30 rows: fits with no nulls 0 → 46%.
RIDGE_COUNT, SLACK_FADE = 0.3, (0.2, 0.4)
# The four counts for selected rows. They lean away from the null, which can explain any excess of hits near
# the edge. 30 hits from N(0, 0.7²): size over the truth's 0.97, and 0.83 under the ordinary guard.
SELECTED_COUNTS = 0.05, 0.2, 0.6, 0.6
# In log-likelihood. point_exponential, 10 rows: largest cost 1.2 → 2.4.
MOST_GUARD_COST = 1.2
# Noise passes this gain on the point mass about once in 400 tables.
CLEAR_GAIN = 4.0
# Rows' worth of weight that a grid of atoms or uniforms always keeps far out. unimodal: a new z of 25 gets a
# mean of 25 → 6.9.
LEAST_TAIL_COUNT = 0.02
# The same just past the noise, where the sides are fitted apart. 30 rows, saved: squared error 0.38 → 0.42.
SIDE_COUNT = 0.7
# The spread count for rates: just over the 1/2 with which one dominant row favours no spread.
# Equal rare rates, 5 rows: collapsed priors 0 → 88%.
RATE_SPREAD_COUNT = 0.6
# Of an event or a failure where there is none, as in Jeffreys's prior. Rare rates, 5 rows: collapsed 0 → 61%.
JEFFREYS_COUNT = 0.5
# The effect count of a mixture of rates. Heavy tails, 30 rows: new rows' squared error 0.2 → 2.
RATE_COMPONENTS_COUNT = 0.5
# The penalty on its members, for each unit of log(unshrunken width / shrunken width). After 6,000 rows with
# no event, 5,000 in 10,000 would otherwise get a mean of 0.016.
RATE_NARROWNESS_PENALTY = 1.0
# The warning `weak_signal` is given where π could be this much larger.
WEAK_SLACK = 0.35
# A grid's far tail has the width TAIL_WIDTH · (r · typical s + max(|z| − r · s)), where r is the second.
TAIL_WIDTH, TAIL_NOISE_REACH = 4, 3
# A narrow member of that mixture must be as well measured as by so many exact rows.
RATE_MEMBER_ROWS = 1.0

# ── The choice of model: choice/candidate.py has the equation. Benchmarks: defaults and selection ──
# A mode or a power of s that nobody asked for must gain this much, which chance gives about once in 200.
FREEDOM_GAIN = 4.0
# The power is tried from this score, which promises a little less.
POWER_SCORE = 2.5
# Among selected rows a null mimics the power, so it has only this extra penalty, at two sds of log s: errors
# far apart seldom share one unit.
SELECTED_POWER_PENALTY = (0.3, 1.0), (2.5, -1.5)
# ashr's null_weight. With df, the default's is min(1 + rows / the second, that), or it would outweigh a few.
USUAL_NULL_WEIGHT, ROWS_PER_NULL_WEIGHT = 10.0, 10
# A row, or a sum of rows, that is this many standard errors from 0 is clear of it.
CLEAR_SIZE = 3.0
# The mode is tried if the mean of z/s is this part of its sd, below which shrinkage gains under 4% from it,
# and if at most the second share of the rows could be null.
LEAST_LEAN, MOST_OFF_CENTRE_NULLS = 0.2, 0.8
# It must then beat a prior with this weight at 0, and the rest on one side.
LEANING_NULLS = 0.6
# A grid counts as at least this many parameters, one more than a null and a slab.
LEAST_GRID_DIMENSION = 3
# Errors are overstated where the central rows' mean square falls short of the noise's by so many standard
# errors, and by the second, which errors 5% too large give.
OVERSTATED_ERRORS, LEAST_EXCESS = 3.8, 0.04

# ── Finding a selection: fit/edge.py and fit/selected.py. Benchmark: selection ──
# An edge is tried where the rows above a place outnumber those below by so many standard errors: the first at
# p = 0.05, and the second elsewhere.
EDGE_RISES = 2.6, 3.2
# The gain in log-likelihood that claims a rule is the first + the second / rows.
EDGE_GAIN, EDGE_GAIN_OVER_ROWS = 4.0, 20
# And this much more where the prior needs a hump. Large effects would otherwise pass for an edge.
HUMP_PENALTY = 4.5
# The gain that claims one sign alone.
SIGN_GAIN = 8.0
# The odds on an edge grow by a factor at each round p-value.
ROUND_P_ODDS = (
    {0.05: 40} | dict.fromkeys((0.01, 1e-3, 5e-8), 20) | dict.fromkeys((0.1, 5e-3, 1e-4, 1e-5, 1e-6, 1e-8), 8)
)
# Elsewhere they fall by this one, as the rows themselves have placed the edge.
OTHER_EDGE_ODDS = 0.2
# Nobody cuts outside these sizes, which are p = 0.15 and p = 1e-17; levels often start above them.
USUAL_EDGES = 1.44, 8.5
# Rounding, or a p-value from another test, may put up to the second share of a list this far below its edge.
EDGE_BLUR, BLURRED_SHARE = 0.3, 0.15
# Rounding may put a row this part of a least |z| below it.
SIZE_BLUR = 0.05
# This share of the rows may break a rule outright.
STRAY_SHARE = 0.02
# A least |z| is claimed from so many rows just above it, which chance gives once in 2 to that power.
LEAST_SIZE_ROWS = 14

# ── The noise: fit/variances.py and fit/inflation.py. Benchmarks: noise and selection ──

# The spread of the true log variances is raised by this × its sampling spread / rows, for the error in their
# mean and spread. 30 rows with df 2: false 13 → 18%.
VARIANCE_DOUBT_ROWS = 2
# Smyth's prior keeps this pseudo-count beside the clusters, for variances unlike any that were seen.
SMYTH_COUNT = 1.0
# Clusters cost time and discoveries, so they fade in between these gains a row on that prior alone.
# Log-normal variances, 3,000 rows with df 4: false 8 → 14%.
CLUSTER_FADE = 0.002, 0.004
# The pseudo-count of pure noise, when inflation is estimated. 30 rows: false 10.8 → 14.2%.
INFLATION_NULL_COUNT = 3.0
# The scale of a Cauchy prior on its logarithm. 30 rows: error in that 0.10 → 0.21.
INFLATION_LOG_SCALE = 0.25
# The width of the window on the central rows, in inflated standard errors.
INFLATION_WINDOW = 2.8

# ── Intervals and error rates: calibration/. Benchmarks: coverage, selection, counts and decisions ──

# The broad prior's objective gains this × the mean of interval width / unshrunken width.
# N(0, 0.4²), 300 rows: coverage 93.0 → 84.8%.
WIDTH_REWARD = 10.5
# A pseudo-count that is spread over its widths. 20% at ±1, 3,000 rows: coverage 87.4 → 86.7%.
BROAD_COUNT = 1.0
# More for the narrowest among selected rows, a few of which cannot show how many are nulls that passed.
# 30 hits: coverage at 95% 94.0 → 89.4%.
SELECTED_NARROW_COUNT = 0.6
# Every width is then multiplied by this, as small effects may have a shape that is covered less well.
# 20% at ±1, 3,000 rows: coverage 87.4 → 85.5%.
STRETCH = 1.1
# The narrowest width falls as min(rows, this)^(−1/4). More rows could tell narrower ones apart only if each s
# were right to half a percent. N(0, 0.1²), 200,000 rows: coverage 92 → 76%.
MOST_TRUSTED_ROWS = 3000
# The cautious prior's null has a pseudo-count of rows^this.
# 80% at ±2, 3,000 rows: false 8.4%, and 14.0% at 1.
NULL_COUNT_POWER = 0.4
# In scoring, odds that favour the null are raised to this power, as the fit gives the largest nulls small
# effects of their own. 0.2% at ±6, 30,000 rows: false 9.9 → 11.3%, and 11.2 → 12.1% on another seed.
NULL_ODDS_POWER = 2.0
# So many of the smallest p-values also get Benjamini and Hochberg's rates. 10% N(0, 1), 30 rows: discoveries
# over theirs 0.98 → 0.46.
LEADING_ROWS = 5
# A row has no evidence if its s is this many times both a typical row's and the centre's distance from 0.
BLANK_ERROR = 100.0
# Rows' worth of weight for effects unlike any that the fit saw. A new effect of 45: coverage 94 → 74%.
FAR_ROWS = 0.15
# For counts, the penalty on narrow members of the broad prior. Two rare rates, 3,000 rows: coverage 92 → 85%.
RATE_WIDTH_REWARD = 6.0
# In scoring, upper limits suppose this / (rows + 1) more events, as a few rows take a count of 0 at its word.
# Saved from 3 rows: coverage 89.4 → 86.5%.
UNSEEN_EVENTS = 1.0
# Rows' worth of a vague component that any new count outweighs. The upper limit of 300,000 events:
# 301,100 → 294,300.
VAGUE_ROWS = 1e-3
# For a total, the saved weights count as this many rows in a second fit. 30 rows: coverage 92 → 86%.
TOTAL_SAVED_COUNT = 30.0
# And a weight's prior variance is this × that weight. At 0, coverage 95 → 73%.
TOTAL_WEIGHT_VARIANCE = 1.5
# For counts, a narrow member of the broad prior must be as well measured as by so many exact rows.
BROAD_RATE_MEMBER_ROWS = 5.0
# In standard errors: the cautious prior's narrowest effects, below which all count as null.
SMALLEST_EFFECT = 0.85
# The broad prior's narrowest width is this · s · rows^(−1/4), about the least that rows could tell from 0.
NARROWEST_WIDTH = 0.7

# ── Covariates: choosing terms ──
# Benchmark: covariates, whose `--set NAME=VALUE` changes one. Error rates are those of the worst third.
# Those marked "saved" act when a saved prior scores rows, so to change one is to change that prior's columns.

# A block must add TERM_PENALTY + TERM_PENALTY_PER_LOG · log(covariates) to the log marginal likelihood. With
# five useless covariates on 100 rows, RMSE is 1.0% higher without the first, and 1.7% without the second.
TERM_PENALTY, TERM_PENALTY_PER_LOG = 1.0, 1.4
# The information is scaled by max(Σ slope² / Σ information, this). With no floor, RMSE is 0.8% higher at 300
# rows of "one rich corner", and 6.9% of discoveries are false for 5.2% at 3,000.
LEAST_CALIBRATION = 0.5
# The search starts from logit max(π, this), as a fit of one prior may find π = 0. It hardly moves the answer.
LEAST_STARTING_PI = 0.05
# A last fit to the rows that have every covariate of the mode is made if they are this share of all.
LEAST_COMPLETE = 0.2
# Knots lie at even quantiles of the distinct values: one for so many rows, within these limits. With the most
# at every size, 100 rows take about half as long again. One more lies at this quantile in each tail.
ROWS_PER_KNOT, KNOTS, TAIL_KNOT = 12, (5, 22), 0.01
# A curve's k-th cosine has a prior sd of k to this power: between a random walk (−1) and a cubic spline (−2).
COSINE_DECAY = -1.5
# Prior sds for logit π, the log stretch, and the mode in spreads of z: where learnt ones start and may end.
FIRST_SD, WIDEST_LABELS, WIDEST_CURVE = (0.5, 0.3, 0.3), (3.0, 2.0, 100.0), (50.0, 30.0, 100.0)
# The same, for fixed ones. Under the guard, intercepts stay near the family's own fit unless the rows object.
GUARDED_INTERCEPT, GUARDED_LINE = (1.5, 1.0, 100.0), (5.0, 3.0, 100.0)
# A fitted row's residual is divided by √(1 − min(leverage, this)), which must stay finite.
MOST_LEVERAGE = 0.9

# ── Covariates: drawing strata ──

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

# ── Covariates: error rates within strata ──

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

# ── Covariates: warnings ──

# `depends_on_s`: a trend counts from this many of its standard errors, and from this correlation.
CLEAR_TREND, LEAST_TREND_CORRELATION = 4.0, 0.06
# Each test takes the rows up to one of these quantiles of s, as the noisiest would blur all the others.
TREND_QUANTILES = (0.5, 0.92)
# `leaking_covariates`: this quantile of the gaps between neighbours is below this share both of the noise
# and of the gaps between other rows, among at least so many pairs.
LEAK_QUANTILE, LEAK_SHARE, LEAST_LEAK_PAIRS = 0.75, 0.1, 30
# For counts, also where a covariate only ever rises with them, over at least so many rows.
LEAST_LEAK_COUNTS = 20

# ── Arms: arms/table.py. Benchmark: arms ──

# Arms' errors come from their pooled level, unless a χ² test tells them apart at this p, which is three sds.
# Each level then keeps 1 − (the critical χ²) / χ² of its departure, as in James and Stein's positive part.
POOLING_P = 0.0027

# ── Many conditions: the starting patterns ──
# Benchmark: joint, with sizes as rows × conditions. "Wrong": the share of wrong signs at an s-value of 0.05.
# Most of these figures rest on a few seeds.

# The built-in covariances ρ11ᵀ + (1 − ρ)I, beside ρ = 1.
EQUAL_CORRELATIONS = 0.0, 0.5, 0.9
# A row seeds patterns if the χ² p-value of Σ(z/s)² is below the first, and without its largest term below the
# second. Without the second, the RMSE on subsets, 3,000 × 6, is 1.1% higher.
STRONG_ROW_LEVEL, SHARED_ROW_LEVEL = 0.01, 0.1
# Clusters of seeds = min(strong rows / the second, the first, 2 × conditions).
MOST_SEEDS, ROWS_A_SEED = 12, 15
# Further searches from new seeds, for tables within these rows and conditions. Without them, the RMSE on
# subsets, 3,000 × 6, is 1.1% higher.
RESTARTS, RESTART_ROWS, RESTART_CONDITIONS = 2, 6_000, 16

# ── Many conditions: learning patterns ──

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

# ── Many conditions: the errors' correlation ──

# The sd of the window on z/s, and the uncorrelated rows that are added to each pair's central ones.
CENTRAL_WINDOW, CENTRAL_PSEUDO_COUNT = 1.5, 3.0
# A central row says about this share of what an unweighted one would.
CENTRAL_EFFICIENCY = 0.7
# A condition whose typical (z/s)² is larger has its central correlations shrunk in proportion.
MOST_CENTRAL_SQUARE = 3.0
# A factor of the correlation must pass the edge of noise by this many 1/√rows.
FACTOR_MARGIN = 1.0
# Errors are uncorrelated if exactly equal effects lose no more than Akaike's penalty plus the first, in a
# pilot with at least the second number of cells. In fewer, shared noise would often pass for them by chance.
EQUAL_GAIN, EQUAL_CELLS = 2.0, 4000
# EM favours the central correlation by a row for each condition, up to this many.
FAVOURED_ROWS = 10
# EM's step is lengthened by up to this factor. With plain steps, on built_in, 3,000 × 5 with a correlation of
# −0.2, one fit in six has an RMSE 14% higher.
MOST_ACCELERATION = 3.0
# Conditions are not fitted alone if the z-scores, clipped at the second, or their sizes, have a root mean
# square correlation over the first.
PLAINLY_DEPENDENT, SCORE_CLIP = 0.07, 4.0

# ── Many conditions: pseudo-counts on wide components, so that evidence can move any row ──

# Shared by N(0, scale × I), in units of the median errors.
RESERVE_PSEUDO_COUNT, RESERVE_SCALES = 0.5, (1.0, 16.0, 256.0)
# For N(0, scale), in each condition that is fitted alone.
ALONE_PSEUDO_COUNT, ALONE_SCALE = 0.02, 64.0
# For the widest of the components that a caller gives.
WIDEST_PSEUDO_COUNT = 1e-3

# ── Many conditions: intervals and s-values ──

# Intervals add effects of variance this × √(2 / Σ (s² + spread)⁻²). Without them, on factors, 200 × 5, the
# worst condition's 90% intervals cover 85% for 94%.
UNSEEN_ERRORS = 2.0
# The least such spread of the effects, in squared median errors.
LEAST_SPREAD = 0.1
# The model's pseudo-count in each stratum. It settles what the rows cannot tell apart.
CHECK_MODEL_COUNT = 10.0
# The model passes if it keeps this share of the weight. Where it is right it keeps about 0.9. With 0.6,
# shared effects of ±1.5 in half of 3,000 × 4 have 21% wrong for 5%.
TRUSTED_SHARE = 0.75
# Contrasts borrow only if this share of the rows is null. Otherwise those of levels have 17% wrong for 2%.
FEW_NULLS = 0.2
# A condition has room for this many times the effects that it shows by itself.
MARGIN_FACTOR = 2.0

# ── Many conditions: designs ──

# A power of s, or centres for all the conditions, are tried if over this share of them ask for one.
CHANCE_FREEDOMS = 0.05
# With `df`, a level's error is widened as that of a cell with this t.
LEVEL_T = 4.0
# A condition is dependent if the others leave less than the first share of its error, at a confidence of 1 −
# the second. A term must be so many standard errors from 0.
DEPENDENT_RESIDUAL, DEPENDENCE_LEVEL, DEPENDENT_TERM_ERRORS = 0.2, 1e-4, 4.0
# Rows look chosen if a rule gains this log-likelihood. Whole tables gain up to about 4.
# Overstated errors make long tables gain a little too, so it must also be this much for each cell beyond 2.
CHOSEN_GAIN, CHOSEN_GAIN_A_CELL = 8.0, 0.004
