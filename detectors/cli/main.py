"""`anchorlab COMMAND key=value ...`. A command's module is imported only when it runs."""

import importlib
import io
import os
import sys

from detectors import __version__
from detectors.errors import Stopped, UserError

COMMANDS = {
    "train": "train one detector, or with -m a sweep",
    "eval": "score a checkpoint, or any COCO results file",
    "compare": "compare finished runs, with intervals and a report",
    "inspect": "show what was read from a data set, and what is wrong with it",
    "assign": "show which priors learn which objects, before any training",
    "anchors": "fit anchors to the labels, and advise on a head's",
    "receptive-field": "measure what each level sees, beside its anchors and objects",
    "predict": "run a checkpoint on images",
    "export": "write a checkpoint as ONNX",
    "download": "fetch COCO or Pascal VOC",
    "bench": "time training and inference beside torchvision",
}


def main(command: str | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that the terminal cannot show must not stop a command
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    if command is None:
        command = arguments.pop(0) if arguments else "--help"
    if command in ("-h", "--help"):
        listing = "\n".join(f"  {name:<17}{summary}" for name, summary in COMMANDS.items())
        print(f"usage: anchorlab COMMAND [key=value ...]\n\n{listing}\n\n`anchorlab COMMAND --help` lists its keys.")
    elif command == "--version":
        print(__version__)
    elif command not in COMMANDS:
        sys.exit(f"error: `{command}` is not a command. Choose from {', '.join(COMMANDS)}.")
    else:
        try:
            importlib.import_module(f"detectors.cli.{command.replace('-', '_')}").main(arguments)
        except BrokenPipeError:  # as under `| head`, which has read all that it wants
            os._exit(1)
        except (UserError, OSError) as error:
            sys.exit(f"error: {error}")
        except (Stopped, KeyboardInterrupt) as reason:
            from detectors.cli.terminal import say

            say(str(reason))
            sys.exit(130)
