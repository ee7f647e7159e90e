"""`python -m twisted_mcp` is the `twisted-mcp` command."""

from ._cli.main import main

if __name__ == "__main__":
    main()
