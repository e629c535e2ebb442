"""``python -m spotlink``: the same as the ``spotlink`` command."""

from spotlink.cli import main

main()
