"""Running a guide of the manual as its reader would."""

import io
import re
import runpy
import shlex
import sys
from contextlib import chdir, redirect_stdout
from os import chdir as change_folder
from pathlib import Path
from textwrap import indent
from unittest.mock import patch

from studies import command

ROOT = Path(__file__).parents[1]
NUMBER = r"\d[\d,]*(?:\.\d+)?(?:e-\d+)?"


def blocks(guide):
    """The language and the text of each of its fenced blocks."""
    page = (ROOT / "docs" / "guides" / f"{guide}.md").read_text(encoding="utf-8")
    return re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL)


def commands(code):
    return [shlex.split(line) for line in code.replace("\\\n", "").splitlines()]


def follow(guide, folder, options=lambda words: []):
    """Run the guide in `folder`, adding `options(words)` to each analysis.

    Returns each passage of output that the page quotes, with what the block before it printed.
    """
    quotes, scripts, printed, variables = [], [], "", {}
    with chdir(folder):
        for language, code in blocks(guide):
            if language == "text":
                quotes.append((code, printed))
                continue
            with redirect_stdout(io.StringIO()) as output:
                if language == "sh":
                    for words in commands(code):
                        scripts += _run(*words, options=options)
                elif scripts:
                    assert indent(code, "    ") in scripts[-1].read_text(), "Not a part of the script"
                else:
                    exec(code, variables)
            printed = output.getvalue()
    return quotes


def _run(program, *words, options):
    """Run one command, and list its script if it has one."""
    if program == "python":
        with patch.object(sys, "argv", list(words)):
            runpy.run_path(str(ROOT / words[0]), run_name="__main__")
        return [ROOT / words[0]]
    if program == "cd":
        change_folder(*words)
    else:
        assert program == "nipype-pronto"
        assert command(*words, *(options(words) if words[0] == "run" else [])) == 0
    return []


def misquoted(quotes, tolerance=0.0, pvalues=True):
    """The quoted lines that were not printed, with numbers within a relative tolerance."""

    def parse(line):
        line = " ".join((line if pvalues else re.sub(f"p = {NUMBER}", "p", line)).split())
        return re.sub(NUMBER, "#", line), [float(one.replace(",", "")) for one in re.findall(NUMBER, line)]

    def agree(quoted, printed):
        (words, numbers), (other_words, others) = parse(quoted), parse(printed)
        return words == other_words and all(
            abs(one - other) <= tolerance * one for one, other in zip(numbers, others, strict=True)
        )

    return [
        line
        for quote, printed in quotes
        for line in quote.splitlines()
        if not any(agree(line, other) for other in printed.splitlines())
    ]
