# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Turns samples into verdicts, a Markdown table and plots."""

import platform
import re
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from rows import Goal, Row, size_name
from sampling import PLACEMENTS, Samples
from tools import Unit

HEADER = ["Row", "CPUs", "Runs", "uhca", "Beside (uhca's ratio to it)", "Must", "Aim"]


def figure(value: float, unit: Unit) -> str:
    name = unit.value
    if unit is Unit.TIME and abs(value) >= 1e3:
        value, name = (value / 1e6, "ms") if abs(value) >= 1e6 else (value / 1e3, "us")
    return f"{value:.3g} {name}" if value < 999 else f"{value:.0f} {name}"


def judge(samples: Samples, row: Row, goal: Goal, placement: str) -> tuple[bool, str] | None:
    """Whether the goal holds, and in words. None if a figure that it needs has no sample."""
    unit = row.subject.unit
    value = samples.median(row.subject, placement)
    medians = [samples.median(measure, placement) for measure in goal.against
               if measure not in samples.missing]
    references = [median for median in medians if median is not None]
    if value is None or len(references) < len(medians) or (goal.against and not references):
        return None
    if references:
        best = min(references) if unit.lower_is_better else max(references)
        value = value - best if goal.difference else value / best
    bound = goal.bound_when_far if placement == "far" and goal.bound_when_far else goal.bound
    holds = value <= bound if unit.lower_is_better else value >= bound
    relation = "at most" if unit.lower_is_better else "at least"
    if references and not goal.difference:
        words = f"{value:.2f}x, {relation} {bound:g}x"
    else:
        words = f"{relation} {figure(bound, unit)}{' more' if goal.difference else ''}"
    return holds, f"{'holds' if holds else 'MISSED'}: {words}"


def unmet(samples: Samples, rows: Sequence[Row], level: str) -> list[str]:
    """Rows with a goal that was missed in some placement, or could be judged in none."""

    def met(row: Row, goal: Goal) -> bool:
        verdicts = {placement: verdict[0] for placement in PLACEMENTS
                    if (verdict := judge(samples, row, goal, placement))}
        if len(verdicts) > 1:
            verdicts.pop("siblings", None)  # the goals are for two cores
        return set(verdicts.values()) == {True}

    return [row.name for row in rows for goal in row.goals
            if goal.level == level and not met(row, goal)]


def lines_of(samples: Samples, row: Row) -> Iterator[list[str]]:
    unit = row.subject.unit
    if not any(samples.values[row.subject, placement] for placement in PLACEMENTS):
        yield [row.name, "", "0", "FAILED" if row.subject in samples.failed else "", "", "", ""]
    for placement in PLACEMENTS:
        value = samples.median(row.subject, placement)
        if value is None:
            continue
        beside = [f"{re.sub('^uhca$', 'uhca, plain', measure.source)} {figure(median, unit)} "
                  f"({value / median:.2f}x)" for measure in row.references
                  if (median := samples.median(measure, placement))]
        verdicts = {goal.level: (judge(samples, row, goal, placement) or (False, "no reference"))[1]
                    for goal in row.goals}
        yield [row.name, placement, str(len(samples.values[row.subject, placement])),
               figure(value, unit), "; ".join(beside), verdicts.get("must", ""),
               verdicts.get("aim", "")]


def table(samples: Samples, rows: Sequence[Row]) -> str:
    lines = [HEADER, *(line for row in rows for line in lines_of(samples, row))]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def versions(samples: Samples) -> Iterator[str]:
    conda = samples.machine.conda_ucx
    programs = {"perftest": ["ib_send_lat", "--version"], "UCX (system)": ["ucx_info", "-v"],
                "libfabric": ["fi_info", "--version"],
                **({"UCX (conda-forge)": [str(conda.with_name("ucx_info")), "-v"]} if conda else {})}
    for name, command in programs.items():
        try:
            output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        except FileNotFoundError:
            output = ""
        version = re.search(r"\d+\.[\d.]+", output)
        yield f"{name} {version[0] if version else 'not installed'}"


def summary(samples: Samples, rows: Sequence[Row]) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    lines = ", ".join(f"{statistics.median(times):.0f} ns {placement}"
                      for placement, times in samples.lines.items())
    text = (f"{model[1] if model else platform.machine()}, Linux {platform.release()}; "
            f"a cache line takes {lines}.\n{', '.join(versions(samples))}.\n\n"
            f"{table(samples, rows)}\n")
    for level in ("must", "aim"):
        total = sum(goal.level == level for row in rows for goal in row.goals)
        names = unmet(samples, rows, level)
        text += f"- {level}: {total - len(names)} of {total} hold"
        text += f"; not {', '.join(names)}\n" if names else "\n"
    return text


def plot(samples: Samples, rows: Sequence[Row], name: str, directory: Path) -> None:
    """Draws the rows of one plot, in the placement that has the most points."""
    sized = [(row.plot[1], row) for row in rows if row.plot and row.plot[0] == name]
    curves: dict[str, dict[str, str]] = {where: defaultdict(str) for where in PLACEMENTS}
    for size, row in sized:
        for measure in (row.subject, *row.references):
            for where in PLACEMENTS:
                if median := samples.median(measure, where):
                    curves[where][measure.source] += f"{size} {median}\n"
    where = max(PLACEMENTS, key=lambda key: "".join(curves[key].values()).count("\n"))
    if len(sized) < 2 or not curves[where]:
        return
    unit = sized[0][1].subject.unit
    ticks = ", ".join(f'"{size_name(size)}" {size}' for size, _ in sized)
    lines = ", ".join(f'"-" with linespoints pt 7 ps 0.6 lw {3 if source == "uhca" else 1.5} '
                      f'title "{source}"' for source in curves[where])
    script = f"""
        set terminal svg size 760,420 font "sans-serif,13" background "white"
        set title "Send {name} between two processes, CPUs {where}"
        set xlabel "message size (bytes)"
        set ylabel "{unit.value}"
        set logscale {"xy" if unit is Unit.TIME else "x"}
        set xtics ({ticks})
        set grid
        set key top left reverse Left
        plot {lines}\n""" + "".join(f"{points}e\n" for points in curves[where].values())
    with (directory / f"{name}.svg").open("w") as output:
        subprocess.run(["gnuplot"], input=script, stdout=output, text=True, check=True)
