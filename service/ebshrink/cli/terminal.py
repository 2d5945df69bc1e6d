"""What the command says on standard error."""

import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from ebshrink.core.request.remedies import Remedy, with_remedies
from ebshrink.tables.options import TYPED_OPTIONS

_GROUPS_SHOWN = 10
_OPTION = re.compile(r"`(?P<name>\w+)(=(?P<value>[^`]*))?`|^(?P<field>\w+)(\[\d+\])?(?=: )")


def say(message: str) -> None:
    """One line. Control characters in users' text are shown, not sent to the terminal."""
    shown = re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], message)
    with suppress(OSError):  # the exit code must survive a log on the same full disk
        print(shown, file=sys.stderr, flush=True)


def flag_of(option: str) -> str:
    return "--" + option.replace("_", "-")


def with_flags(message: str) -> str:
    """The core names an option as `name` or `name=value`, and starts an error with the one at fault."""

    def as_flag(found: re.Match[str]) -> str:
        name, value = found["name"] or found["field"], found["value"]
        if name not in TYPED_OPTIONS:
            return found[0]
        return _spelled(name, value)

    return _OPTION.sub(as_flag, message)


def for_command(cause: str, remedies: Sequence[Remedy]) -> str:
    return with_remedies(with_flags(cause), remedies, _spelled)


def as_flags(remedy: Remedy) -> str:
    return remedy.sentence(_spelled)


def _spelled(option: str, value: str | None) -> str:
    """As a shell takes it."""
    if value is None or TYPED_OPTIONS[option].type is bool:
        return flag_of(option)
    return flag_of(option) + ("=" if value.startswith("-") else " ") + shlex.quote(value)


@contextmanager
def progress(stage: str, total: int | None = None, unit: str = " rows") -> Iterator[Callable[[int], object]]:
    """On a terminal, show the stage, and a bar that the yielded function advances if it has a `total`."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    from tqdm import tqdm

    layout = None if total else "{desc}…"
    with tqdm(desc=stage, total=total, unit=unit, unit_scale=True, leave=False, bar_format=layout) as bar:
        yield bar.update


def say_result(used: Mapping[str, str], summary: Mapping[str, Any], answers: Sequence[str] = ()) -> None:
    """The answers come last, where the eye rests."""
    from ebshrink.report.used import titled  # here, so that help does not wait for it

    say(" ".join(f"{title}: {words}." for title, words in titled(used)))
    groups, is_log = summary.get("groups", []), used.get("z", "").startswith("log(")
    if not groups:
        say(f"Prior: {_fit_in_words(summary, 'ids' if 'id' in used else 'rows')}.")
        _say_figures(summary, is_log)
    for group in groups[:_GROUPS_SHOWN]:
        say(f"Prior of {group['group']!r}: {_fit_in_words(group)}.")
        _say_figures(group, is_log, indent="  ")
        _say_warnings(group, indent="  ")
    if hidden := groups[_GROUPS_SHOWN:]:
        warned = sum(bool(group["warnings"]) for group in hidden)
        say(f"And {len(hidden):,} more groups, {warned:,} with warnings; --summary saves them all.")
    _say_warnings(summary)
    for answer in answers:
        say(answer)


def _say_figures(fitted: Mapping[str, Any], is_log: bool, indent: str = "") -> None:
    scale = " of the logarithms" * is_log
    if total := fitted.get("total"):
        figures = "{mean:.6g}, with sd {sd:.3g} and interval {lower:.6g} to {upper:.6g}".format(**total)
        say(f"{indent}Total{scale}: {figures}.")
    if found := fitted.get("population"):
        mean, sd = (
            "{estimate:.4g} ({lower:.4g} to {upper:.4g})".format(**found[it]) for it in ("mean", "sd")
        )
        left = " beyond what the covariates explain" * ("explained_sd" in found)
        say(
            f"{indent}Population{scale}: mean {mean}; sd {sd}{left}; I² {found['i_squared']:.0%}. "
            + "A new one: {lower:.4g} to {upper:.4g}.".format(**found["new_effect"])
        )


def _say_warnings(fitted: Mapping[str, Any], indent: str = "") -> None:
    for warning in fitted["warnings"]:
        say(f"{indent}Warning ({warning['code']}): {with_flags(warning['message'])}")


def _fit_in_words(fitted: Mapping[str, Any], unit: str = "rows") -> str:
    prior, fit = fitted.get("prior"), fitted["fit"]
    if prior is None:
        return "none"
    parts = [f"{name} = {value:.4g}" for name, value in prior.items() if type(value) in (int, float)]
    if prior.get("components"):
        parts.append(f"{len(prior['components'])} components")
    parts += [
        f"{name} = {value:.4g}" for name, value in prior.get("arms", {}).items() if type(value) is float
    ]
    moves = [f"{name} moves with {' and '.join(by)}" for name, by in prior.get("depends_on", {}).items()]
    within = ", ".join(parts) + f" over all the rows; for each, {', '.join(moves)}" * bool(moves)
    action = "fitted to" if fit["fitted"] else "held fixed for"
    words = f"{prior['family']} ({within}), {action} {fit['n_used']:,} of {fit['n']:,} {unit}"
    if conditions := prior.get("conditions"):
        words += f" in {len(conditions)} condition{'s' * (len(conditions) > 1)}"
    return words if fit["log_likelihood"] is None else f"{words}; log-likelihood {fit['log_likelihood']:.3f}"
