"""Train a detector: python train.py [-m] head=fcos data=voc data.root=PATH"""

from detectors.cli.main import main

if __name__ == "__main__":
    main("train")
