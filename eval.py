"""Score a checkpoint or a results file: python eval.py checkpoint=RUN | detections=FILE annotations=FILE"""

from detectors.cli.main import main

if __name__ == "__main__":
    main("eval")
