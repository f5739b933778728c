import pytest

from runner.cli.main import _COMMANDS, main


def test_the_help_lists_every_command(capsys):
    with pytest.raises(SystemExit):
        main(["--help"])
    listed = capsys.readouterr().out.partition("other commands")[2].partition("\n\n")[0]
    assert {line.split()[0] for line in listed.splitlines()[1:]} == set(_COMMANDS)
