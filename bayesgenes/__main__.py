"""``python -m bayesgenes`` is the ``bayesgenes`` command."""

from bayesgenes.cli import main

if __name__ == "__main__":
    main()
