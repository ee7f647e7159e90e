"""`python -m twisted_mcp` is the `twisted-mcp` command."""

from ._command.main import main

if __name__ == "__main__":
    main()
