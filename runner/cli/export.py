"""Writes a saved agent for use without runner. The file takes the env's observations and gives its
greedy actions; it includes the input scaling, the action bounds and the recurrent state.

examples:
  python -m runner export outputs/DAY/TIME                  writes policy.onnx into that folder
  python -m runner export outputs/DAY/TIME --format torch   policy.pt2, for torch.export.load
  python -m runner export outputs/DAY/TIME -o pilot.c       one C99 file that needs only libm
"""

from collections.abc import Sequence

from runner.agents.export import export
from runner.api import load
from runner.cli.parser import Parser, add_allow_import, add_run
from runner.errors import InputError
from runner.notices import say_written


def main(words: Sequence[str]) -> int:
    parser = Parser("export", __doc__)
    add = parser.add_argument
    add_run(parser)
    add("-o", "--out", metavar="FILE", help="an .onnx, a .pt2 or a .c file (RUN/policy.onnx)")
    add("--format", metavar="FORMAT", help="onnx, torch or c (by the file's suffix, or else onnx)")
    add("--name", metavar="NAME", help="the prefix of the names in a C file (policy)")
    add("--role", metavar="ROLE", help="if the run has a policy for each role, which one (all)")
    add("--force", action="store_true", help="replace the file")
    add_allow_import(parser, "the policy")
    options = vars(parser.parse(words))
    roles = [options.pop("role")]
    if roles == [None]:
        roles = [*load(options["run"], allow_import=options["allow_import"]).roles] or roles
    if roles[1:] and options["out"]:
        raise InputError(f"-o names one file, so add --role {' or '.join(roles)}.")
    for role in roles:
        say_written(export(**options, role=role))
    return 0
