"""The fields of a written prior, apart from its family's parameters. The checks and schema read these."""

from typing import Any, NamedTuple

from ebshrink.core.request.declaration import LARGEST, SMALLEST, Kind, option, request_class

MOST_CONTROL_SHARE = 0.99


class PriorField(NamedTuple):
    """`type` is the field's plain JSON type, or the name of the object that it holds."""

    type: Any
    description: str | None = None


@request_class
class ArmFields:
    """A prior's `arms`."""

    control_share: float = option(
        Kind.NUMBER,
        "The share of a lift's variance that is the control's own: 0 for a true control, and 0.5 where it is "
        "one more variant.",
        default=0.0,
        within=(0, MOST_CONTROL_SHARE),
    )
    relative: bool = option(Kind.FLAG, "Whether the lifts are shares of the control.", default=False)
    rate_power: float = option(
        Kind.NUMBER,
        "Lifts are multiplied by (the experiment's rate / rate_unit) to this power.",
        default=0.0,
        within=(0, 1),
    )
    rate_unit: float = option(
        Kind.NUMBER, "The rate at which the prior is as written.", default=1.0, within=(SMALLEST, LARGEST)
    )


# These say which prior of a family is meant.
FAMILY_FIELDS = {
    "family": PriorField("Family", "GET /v1/priors lists the families and their parameters."),
    "mode": PriorField(float, 'The value shrunk towards; 0 if absent. "estimate" fits it.'),
    "estimate_mode": PriorField(bool, 'The typed spelling of `"mode": "estimate"`.'),
    "components": PriorField("list[Prior]", "A mixture's parts, one level deep."),
}
# These belong to no family.
COMMON_FIELDS = {
    "reference": PriorField(float, 'What signs are measured from. "mode" is taken too.'),
    "s_power": PriorField(
        float, 'Effects are multiplied by (s / s_unit) to this power, from 0 to 1. "estimate" fits it.'
    ),
    "s_unit": PriorField(float, "The s at which the prior is as written."),
    "stretches": PriorField(
        list[float],
        "Under a power: by how much it stretched the prior, in each sixteenth of the fitted rows.",
    ),
    "mode_se": PriorField(float, "The standard error of a fitted mode, which the signs allow for."),
    "noise": PriorField("Noise"),
    "arms": PriorField("Arms"),
    "uncertainty": PriorField(
        dict[str, Any], "What a fit leaves for intervals and error rates. Send it back as it is."
    ),
    "uncertainty_omitted": PriorField(bool, "Set when an answer has very many groups."),
    "depends_on": PriorField(
        dict[str, list[str]],
        'The covariates that move pi, scale and mode, such as {"scale": ["s"]}. '
        "One list for all is taken too.",
    ),
    "smooth": PriorField(bool, "False makes numeric covariates linear and unpenalised."),
    "terms": PriorField(dict[str, Any], "How a fitted prior moves with its covariates."),
}
# Those of a prior for many conditions, and of each of its components.
JOINT_FIELDS = {
    "family": PriorField("JointFamily"),
    "conditions": PriorField(list[str]),
    "correlation": PriorField(list[list[float]], "Of the errors."),
    "specific": PriorField(list[float], "A diagonal that leaves `correlation` of low rank, to save time."),
    "components": PriorField("list[JointComponent]"),
    "mode": PriorField(
        list[float], 'Each condition\'s centre. One number for all, or "estimate", is taken too.'
    ),
    "s_power": PriorField(float, "A row's effects are multiplied by its typical s / s_unit to this power."),
    "s_unit": PriorField(list[float], "For each condition, the s at which the prior is as written."),
    "control": PriorField(str, "The condition that the others' effects are differences from."),
    "dependent": PriorField(
        dict[str, dict[str, float]], "The conditions that are sums of others, each with its coefficients."
    ),
    "null_weight": PriorField(float, "How much a fit favours no effect. Default: 10."),
    "independent": PriorField(bool, "Whether each condition draws its own component."),
    "noise": PriorField("list[Noise]", "With `df`, one for each condition."),
    "df": PriorField(list[float], "Each condition's typical df in the fit, for rows that come without one."),
    "uncertainty": PriorField(dict[str, Any], "Send it back as it is."),
}
JOINT_COMPONENT_FIELDS = {
    "weight": PriorField(float, "Fitted if no component has one."),
    "covariance": PriorField(list[list[float]]),
    "specific": PriorField(list[float], "A diagonal that leaves `covariance` of low rank, to save time."),
}
