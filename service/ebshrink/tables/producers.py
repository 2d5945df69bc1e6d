"""The programs whose tables say in their own way what the standard errors are."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from ebshrink.tables import vocabulary
from ebshrink.tables.columns import Kind

Alteration = Literal["shrunk", "thresholded"]


@dataclass(frozen=True)
class Producer:
    """`estimate` has its errors from the column `error`, provided that one of `beside` is there too.

    `moderated` errors have borrowed from other rows already. Under the same names a table `may_be` shrunk,
    beside the old test, or tested against a threshold. It `surely_is` if only then it has these columns.
    """

    name: str
    estimate: str
    kind: Kind
    error: str
    beside: tuple[str, ...] = ()
    moderated: bool = False
    may_be: Alteration | None = None
    surely_is: Alteration | None = None


_PLINK = ("test", "nmiss", "obs_ct")  # elsewhere STAT may be a chi-square

# Names are spelled as `plain_name` leaves them. The first row that fits an estimate is used.
PRODUCERS = (
    Producer("DESeq2", "log2foldchange", "s", "lfcse", may_be="shrunk"),
    Producer("lfcShrink", "log2foldchange", "s", "lfcse", beside=("svalue",), surely_is="shrunk"),
    Producer("limma", "logfc", "t", "t", beside=("p_value",), moderated=True, may_be="thresholded"),
    Producer("limma", "logfc", "p", "p_value"),
    Producer("edgeR's F test", "logfc", "squared", "f", beside=("pvalue",), moderated=True),
    Producer("edgeR", "logfc", "p", "pvalue"),
    Producer("glmTreat", "logfc", "p", "pvalue", beside=("unshrunk_logfc",), surely_is="thresholded"),
    Producer("Seurat", "avg_log2fc", "p", "p_val"),
    Producer("Seurat 3", "avg_logfc", "p", "p_val"),
    Producer("scanpy", "logfoldchanges", "t", "scores", beside=("pvals",)),
    Producer("scanpy", "logfoldchanges", "p", "pvals"),
    Producer("sleuth", "b", "s", "se_b"),
    Producer("FinnGen", "beta", "s", "sebeta"),
    Producer("GWAS-SSF", "beta", "log_p", "neg_log_10_p_value"),
    Producer("FastQTL", "slope", "s", "slope_se"),
    Producer("MatrixEQTL", "beta", "t", "t-stat"),
    Producer("MatrixEQTL in R", "beta", "t", "statistic", beside=("snps",)),
    Producer("METAL by sample size", "zscore", "constant", "weight"),
    Producer("PLINK 2", "or", "s", "log(or)_se"),
    Producer("PLINK 2", "or", "t", "z_stat", beside=_PLINK),
    Producer("PLINK 2", "beta", "t", "z_stat", beside=_PLINK),
    Producer("PLINK 2", "beta", "t", "t_stat", beside=_PLINK),
    Producer("PLINK --logistic", "or", "t", "stat", beside=_PLINK),
    Producer("PLINK --linear", "beta", "t", "stat", beside=_PLINK),
    Producer("PLINK --assoc", "or", "squared", "chisq", beside=("f_a", "c_a")),
    Producer("PLINK --assoc fisher", "or", "p", "p", beside=("f_a", "c_a")),
    Producer("metafor", "yi", "s", "sei"),
    Producer("metafor", "yi", "variance", "vi"),
    *(
        Producer("a summary by group", "mean", "s", name, beside=vocabulary.SAMPLE_SIZES)
        for name in ("se", "sem")
    ),
    *(
        Producer("a summary by group", "mean", "sd", name, beside=vocabulary.SAMPLE_SIZES)
        for name in ("sd", "std")
    ),
)

KNOWN_NAMES = frozenset(
    (
        *(*vocabulary.ESTIMATES, *vocabulary.STANDARD_ERRORS, *vocabulary.Z_SCORES),
        *(name for each in PRODUCERS for name in (each.estimate, each.error) if len(name) > 1),
    )
)


def producers_of(estimate: str, names: Collection[str]) -> list[Producer]:
    """Those who could have written this estimate among these columns."""
    return [
        each
        for each in PRODUCERS
        if each.estimate == estimate
        and each.error in names
        and (not each.beside or any(name in names for name in each.beside))
    ]
