"""The commands that connect spotlink to Fiji."""

import click


@click.group()
def fiji() -> None:
    """Put spotlink in Fiji's menu, and check the connection."""
