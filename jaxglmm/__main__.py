"""`python -m jaxglmm` is the `jaxglmm` command."""

from .cli import main

main()
