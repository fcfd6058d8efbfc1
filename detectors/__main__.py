"""`python -m detectors` is `anchorlab`."""

from detectors.cli.main import main

if __name__ == "__main__":
    main()
