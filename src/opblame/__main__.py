"""Makes `python -m opblame` the same as the command."""

from opblame.cli.main import main

main()
